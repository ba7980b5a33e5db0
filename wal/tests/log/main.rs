//! The log on a real file system, with Linux's calls and with the portable ones.

mod appending;
mod damage;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tourbillon_wal::{Batch, Directory, Location, Log, Options, Result, Storage};

const SMALL: Options = Options {
    segment_bytes: 4096,
    max_disk_bytes: None,
};

struct Place {
    dir: TempDir,
    is_portable: bool,
}

/// An empty directory for each set of system calls.
fn places() -> [Place; 2] {
    [false, true].map(|is_portable| Place {
        dir: TempDir::new().unwrap(),
        is_portable,
    })
}

impl Place {
    fn storage(&self) -> Arc<dyn Storage> {
        let directory = Directory::create(self.dir.path()).unwrap();
        Arc::new(match self.is_portable {
            true => directory.portable(),
            false => directory,
        })
    }

    fn open_with(&self, options: Options) -> Result<(Log, Vec<Vec<u8>>)> {
        let mut bodies = Vec::new();
        let log = Log::open(self.storage(), options, |_, entry| {
            bodies.push(entry.body.to_vec());
            Ok(())
        })?;
        Ok((log, bodies))
    }

    fn open(&self) -> (Log, Vec<Vec<u8>>) {
        self.open_with(SMALL).unwrap()
    }

    fn segment(&self, number: u32) -> PathBuf {
        self.dir.path().join(format!("{number:010}.seg"))
    }

    fn mark(&self) -> PathBuf {
        self.dir.path().join("mark")
    }
}

fn try_append(log: &Log, bodies: &[impl AsRef<[u8]>], headroom_bytes: u64) -> Result<Location> {
    let mut batch = Batch::new();
    bodies.iter().for_each(|body| batch.push(&[body.as_ref()]));
    Ok(log.append(&mut batch, headroom_bytes)?.1)
}

fn append(log: &Log, bodies: &[impl AsRef<[u8]>]) -> Location {
    try_append(log, bodies, 0).unwrap()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}
