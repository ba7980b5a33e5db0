//! Storage on a real file system.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::platform::{self, Calls};
use super::{File, Map, Storage};
use crate::{Error, Result};

/// A directory on disk, locked against any other `Directory` for as long as it is in use.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    handle: fs::File,
    calls: Calls,
    is_writable: bool,
}

impl Directory {
    /// Opens a directory, creating it and its parents if they are missing.
    ///
    /// # Errors
    /// [`Error::Locked`] if it is in use, or [`Error::Io`].
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        create_durably(path).map_err(|cause| Error::io("create the directory", path, cause))?;
        Self::open(path)
    }

    /// Opens a directory that exists.
    ///
    /// # Errors
    /// [`Error::Locked`] if it is in use, or [`Error::Io`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let failed = |cause| Error::io("open the directory", path.as_ref(), cause);
        // Absolute, so that the program may change its working directory.
        let path = std::path::absolute(&path).map_err(failed)?;
        let handle = fs::File::open(&path).map_err(failed)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self {
                calls: Calls::best_for(&handle).map_err(failed)?,
                path,
                handle,
                is_writable: true,
            }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked { path }),
            Err(TryLockError::Error(cause)) => Err(Error::io("lock", path, cause)),
        }
    }

    /// Opens files only for reading, as a snapshot or a disk that has failed may demand.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.is_writable = false;
        self.portable()
    }

    /// Keeps to the system calls that macOS has too, and never writes through a map.
    #[must_use]
    pub fn portable(mut self) -> Self {
        self.calls = Calls::Portable;
        self
    }
}

/// A new directory survives a power cut only once its parent is synced.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|dir| !dir.exists()).count();
    fs::create_dir_all(&path)?;
    let mut parents = path.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| fs::File::open(parent)?.sync_all())
}

impl Storage for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = fs::OpenOptions::new()
            .read(true)
            .write(self.is_writable)
            .create(self.is_writable)
            .truncate(false)
            .mode(0o600)
            .open(self.path.join(name))?;
        Ok(Box::new(DiskFile {
            file,
            calls: self.calls,
            is_writable: self.is_writable,
        }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn unlock(&self) {
        // If this fails, closing the handle still releases the lock.
        let _ = self.handle.unlock();
    }
}

impl Drop for Directory {
    /// Closing is not enough: a child process that is being spawned shares the handle.
    fn drop(&mut self) {
        self.unlock();
    }
}

#[derive(Debug)]
struct DiskFile {
    file: fs::File,
    calls: Calls,
    is_writable: bool,
}

impl File for DiskFile {
    fn grow(&self, size: u64) -> io::Result<()> {
        let before = self.file.metadata()?.len();
        self.calls.grow(&self.file, size).inspect_err(|_| {
            // Give back the part that was granted. The first error is the one to report.
            let _ = self.file.set_len(before);
        })
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn start_writeback(&self, offset: u64, len: u64) {
        self.calls.start_writeback(&self.file, offset, len);
    }

    fn map(&self) -> io::Result<Map> {
        Map::of_file(&self.file, self.is_writable)
    }

    fn store(&self, map: &Map, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.calls.may_store_through_maps() {
            map.put(offset, bytes)
        } else {
            self.write_at(offset, bytes)
        }
    }

    fn zero_from(&self, offset: u64) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        if self.calls.allocate(&self.file, offset, size, true)? {
            return Ok(());
        }
        // A copy of the directory may have holes where the original had reserved blocks.
        self.calls.grow(&self.file, size)?;
        platform::zero_by_writing(self, offset)
    }
}
