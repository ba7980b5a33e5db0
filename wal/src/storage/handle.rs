//! The storage traits as the log calls them: every error names its action and path.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{File, Map, Storage};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub Arc<dyn Storage>);

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn list(&self) -> Result<Vec<String>> {
        named(self.0.list(), "list", self.path())
    }

    pub fn open(&self, name: &str) -> Result<Handle> {
        let path = self.path().join(name);
        let file = named(self.0.open(name), "open", &path)?;
        Ok(Handle { file, path })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        named(self.0.remove(name), "remove", &self.path().join(name))
    }

    pub fn sync(&self) -> Result<()> {
        named(self.0.sync(), "sync", self.path())
    }
}

#[derive(Debug)]
pub(crate) struct Handle {
    file: Box<dyn File>,
    pub path: PathBuf,
}

impl Handle {
    pub fn grow(&self, size: u64) -> Result<()> {
        named(self.file.grow(size), "extend", &self.path)
    }

    pub fn write_at(&self, offset: u32, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_at(offset.into(), bytes);
        named(written, "write to", &self.path)
    }

    #[inline]
    pub fn store(&self, map: &Map, offset: u32, bytes: &[u8]) -> Result<()> {
        let written = self.file.store(map, offset.into(), bytes);
        named(written, "write to", &self.path)
    }

    pub fn zero_from(&self, offset: u32) -> Result<()> {
        named(self.file.zero_from(offset.into()), "clear", &self.path)
    }

    pub fn sync(&self) -> Result<()> {
        named(self.file.sync(), "sync", &self.path)
    }

    pub fn start_writeback(&self, offset: u32, len: usize) {
        self.file.start_writeback(offset.into(), len as u64);
    }

    pub fn map(&self) -> Result<Map> {
        named(self.file.map(), "map", &self.path)
    }
}

#[inline]
fn named<T>(result: io::Result<T>, action: &'static str, path: &Path) -> Result<T> {
    result.map_err(|cause| Error::io(action, path, cause))
}
