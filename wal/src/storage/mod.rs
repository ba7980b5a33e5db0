//! The log's whole view of the outside world: a flat directory of files.

mod directory;
mod handle;
mod map;
mod memory;
mod platform;

use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

pub use directory::Directory;
pub(crate) use handle::{Folder, Handle};
pub use map::Map;
pub use memory::Memory;

/// A flat directory. Implement it around a [`Memory`] to simulate a disk or to inject faults.
#[expect(clippy::missing_errors_doc, reason = "errors are the implementor's")]
pub trait Storage: Debug + Send + Sync {
    /// Where the files are, for error messages.
    fn path(&self) -> &Path;

    /// The names of all files, in any order.
    fn list(&self) -> io::Result<Vec<String>>;

    /// Opens a file, creating it empty if it is missing.
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;

    /// Unlinks a file. Its maps stay readable.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes earlier creations and removals survive a power cut.
    fn sync(&self) -> io::Result<()>;

    /// Lets another log open this storage. The log writes nothing afterwards.
    fn unlock(&self) {}

    /// A number for a new log to be told apart by. A simulation derives it from its seed.
    fn entropy(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}

/// A file of a [`Storage`]. Writes show in its maps at once.
#[expect(clippy::missing_errors_doc, reason = "errors are the implementor's")]
pub trait File: Debug + Send + Sync {
    /// Extends the file with zeros to at least `size` bytes, and reserves its blocks.
    fn grow(&self, size: u64) -> io::Result<()>;

    /// Writes all of `bytes` within the file's size.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Makes earlier writes and growth survive a power cut.
    fn sync(&self) -> io::Result<()>;

    /// A hint to start the disk on a range that will soon be synced. It promises nothing.
    fn start_writeback(&self, _offset: u64, _len: u64) {}

    /// Maps the file at its present size.
    fn map(&self) -> io::Result<Map>;

    /// The same as [`write_at`](Self::write_at), but free to go through `map`, the file's own.
    fn store(&self, _map: &Map, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_at(offset, bytes)
    }

    /// Zeroes the file from `offset` to its end, and keeps the blocks.
    fn zero_from(&self, offset: u64) -> io::Result<()> {
        platform::zero_by_writing(self, offset)
    }
}
