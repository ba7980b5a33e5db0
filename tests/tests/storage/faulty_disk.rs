//! Storage that fails at a chosen call, and that can lose what was not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Barrier, Mutex, MutexGuard};

use tourbillon::wal::{File, Map, Memory, Storage};

#[derive(Clone, Debug, Default)]
pub struct FaultyDisk {
    cache: Arc<Memory>,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Debug, Default)]
pub struct Faults {
    /// Once this many more calls have changed something, all of them fail.
    pub calls_left: Option<u32>,
    /// After this many more writes, one stops half way.
    pub writes_until_tear: Option<u32>,
    /// The next sync fails, and forgets which bytes it still had to write, as Linux does.
    pub fail_next_sync: bool,
    pub capacity_bytes: Option<u64>,
    /// The next call that finds the disk full meets this barrier twice before it fails.
    pub pause_when_full: Option<Arc<Barrier>>,
    sizes: BTreeMap<String, u64>,
    unsynced: BTreeMap<String, Vec<(usize, Vec<u8>)>>,
    synced: BTreeMap<String, Vec<u8>>,
    synced_names: BTreeSet<String>,
}

impl FaultyDisk {
    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    /// The storage as it is after a power cut that loses everything unsynced.
    pub fn after_power_cut(&self) -> Arc<Memory> {
        let (faults, survivor) = (self.faults(), Memory::new());
        for name in &faults.synced_names {
            let bytes = faults.synced.get(name).cloned().unwrap_or_default();
            let file = survivor.open(name).unwrap();
            file.grow(bytes.len() as u64).unwrap();
            file.write_at(0, &bytes).unwrap();
        }
        Arc::new(survivor)
    }

    /// The storage as a killed process leaves it.
    pub fn after_kill(&self) -> Arc<Memory> {
        self.cache.clone()
    }

    fn call(&self) -> io::Result<MutexGuard<'_, Faults>> {
        let mut faults = self.faults();
        if let Some(left) = &mut faults.calls_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::BrokenPipe)?;
        }
        Ok(faults)
    }
}

impl Storage for FaultyDisk {
    fn path(&self) -> &Path {
        Path::new("faulty")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.cache.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        drop(self.call()?);
        Ok(Box::new(FaultyFile {
            cached: self.cache.open(name)?,
            name: name.into(),
            disk: self.clone(),
        }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.call()?.sizes.remove(name);
        self.cache.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.call()?.synced_names = self.list()?.into_iter().collect();
        Ok(())
    }
}

#[derive(Debug)]
struct FaultyFile {
    cached: Box<dyn File>,
    name: String,
    disk: FaultyDisk,
}

impl File for FaultyFile {
    fn grow(&self, size: u64) -> io::Result<()> {
        let mut faults = self.disk.call()?;
        let more = size.saturating_sub(faults.sizes.get(&self.name).copied().unwrap_or(0));
        let used: u64 = faults.sizes.values().sum();
        if more > 0
            && faults
                .capacity_bytes
                .is_some_and(|capacity| used + more > capacity)
        {
            let pause = faults.pause_when_full.take();
            drop(faults);
            if let Some(barrier) = pause {
                barrier.wait();
                barrier.wait();
            }
            return Err(ErrorKind::StorageFull.into());
        }
        *faults.sizes.entry(self.name.clone()).or_default() += more;
        self.cached.grow(size)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut faults = self.disk.call()?;
        let is_torn = faults.writes_until_tear == Some(0);
        faults.writes_until_tear = (faults.writes_until_tear).and_then(|left| left.checked_sub(1));
        let written = &bytes[..if is_torn {
            bytes.len() / 2
        } else {
            bytes.len()
        }];
        let unsynced = faults.unsynced.entry(self.name.clone()).or_default();
        unsynced.push((offset as usize, written.into()));
        self.cached.write_at(offset, written)?;
        if is_torn {
            Err(ErrorKind::Other.into())
        } else {
            Ok(())
        }
    }

    fn sync(&self) -> io::Result<()> {
        let mut faults = self.disk.call()?;
        let writes = faults.unsynced.remove(&self.name).unwrap_or_default();
        if std::mem::take(&mut faults.fail_next_sync) {
            return Err(ErrorKind::Other.into());
        }
        let size = faults.sizes[&self.name] as usize;
        let synced = faults.synced.entry(self.name.clone()).or_default();
        synced.resize(size, 0);
        for (offset, bytes) in writes {
            synced[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(())
    }

    fn map(&self) -> io::Result<Map> {
        self.cached.map()
    }
}
