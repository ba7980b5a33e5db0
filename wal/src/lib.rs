//! A memory-mapped, segmented, checksummed write-ahead log.
//!
//! A [`Log`] takes atomic [`Batch`]es of opaque entries and gives each a [`Location`]. Entries are
//! read in place from their [`Segment`]. Threads that call [`Log::sync`] together share one flush.
//!
//! ```
//! use std::sync::Arc;
//! use tourbillon_wal::{Batch, Directory, Log, Options};
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path();
//! let log = Log::open(Arc::new(Directory::create(path)?), Options::default(), |_, _| Ok(()))?;
//! let mut batch = Batch::new();
//! batch.push(&[b"first"]);
//! batch.push(&[b"sec", b"ond"]);
//! let (segment, location) = log.append(&mut batch, 0)?;
//! log.sync()?;
//! assert_eq!(segment.read(location)?.body, b"first");
//! drop(log);
//!
//! let mut bodies = Vec::new();
//! Log::open(Arc::new(Directory::create(path)?), Options::default(), |_, entry| {
//!     bodies.push(entry.body.to_vec());
//!     Ok(())
//! })?;
//! assert_eq!(bodies, [&b"first"[..], b"second"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod chain;
mod error;
mod format;
mod group_commit;
mod log;
mod mark;
mod recovery;
mod ring;
mod salvage;
mod segment;
mod storage;

pub use batch::Batch;
pub use error::{Error, Result};
pub use format::{ENTRY_HEADER_BYTES, Location, MAX_BATCH_BYTES};
pub use log::{Log, Options, Space};
pub use recovery::{Contents, read};
pub use ring::Ring;
pub use salvage::{Gap, salvage};
pub use segment::{Entry, Segment};
pub use storage::{Directory, File, Map, Memory, Storage};
