//! Storage in anonymous memory.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{File, Map, Storage};

/// Files that last as long as this value does. Syncing does nothing.
#[derive(Debug, Default)]
pub struct Memory {
    files: Mutex<BTreeMap<String, MemoryFile>>,
}

impl Memory {
    /// Storage with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of a file's contents, if it exists. No log may be writing to it meanwhile.
    pub fn contents(&self, name: &str) -> Option<Vec<u8>> {
        let map = self.files.lock().get(name)?.0.lock().clone();
        map.get(0, map.len()).map(<[u8]>::to_vec)
    }
}

impl Storage for Memory {
    fn path(&self) -> &Path {
        Path::new("(memory)")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut files = self.files.lock();
        if !files.contains_key(name) {
            let empty = MemoryFile(Arc::new(Mutex::new(Map::anonymous(0)?)));
            files.insert(name.to_owned(), empty);
        }
        Ok(Box::new(files[name].clone()))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let removed = self.files.lock().remove(name);
        removed.map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Debug)]
struct MemoryFile(Arc<Mutex<Map>>);

impl File for MemoryFile {
    fn grow(&self, size: u64) -> io::Result<()> {
        let mut map = self.0.lock();
        if size as usize > map.len() {
            let larger = Map::anonymous(size as usize)?;
            larger.put(0, map.get(0, map.len()).unwrap_or_default())?;
            *map = larger;
        }
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.lock().put(offset, bytes)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> io::Result<Map> {
        Ok(self.0.lock().clone())
    }

    fn store(&self, map: &Map, offset: u64, bytes: &[u8]) -> io::Result<()> {
        map.put(offset, bytes)
    }
}
