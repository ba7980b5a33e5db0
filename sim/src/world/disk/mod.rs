//! A disk that keeps only what it promised to.

mod folder;
mod image;
mod mount;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use parking_lot::Mutex;
use tourbillon::wal::Storage;

use folder::Folder;
use mount::Mount;

const FAILED_SYNC: &str = "input/output error";
const IN_MEMORY: &str = "the page cache is plain memory";

/// A host's disk.
pub struct Disk {
    device: Arc<Mutex<Device>>,
    /// Outside the lock, since every step of every host asks.
    has_crashed: Arc<AtomicBool>,
}

/// Where a bit was flipped.
pub struct Flip {
    pub folder: PathBuf,
    file: String,
    bit: usize,
}

#[derive(Debug)]
struct Device {
    folders: BTreeMap<PathBuf, Folder>,
    random: Rng,
    /// Counts processes. The calls of an earlier one fail.
    life: u64,
    threats: Threats,
    has_crashed: Arc<AtomicBool>,
    /// What the present process has met.
    has_failed_sync: bool,
    has_been_full: bool,
    power_cuts: u32,
}

#[derive(Debug, Default)]
struct Threats {
    calls_until_crash: Option<u32>,
    fails_next_sync: bool,
    capacity_bytes: Option<usize>,
}

impl Device {
    fn admit(&mut self, life: u64) -> io::Result<()> {
        if life == self.life {
            self.threats.calls_until_crash = match self.threats.calls_until_crash {
                Some(0) => {
                    self.life += 1;
                    self.has_crashed.store(true, Relaxed);
                    None
                }
                calls => calls.map(|calls| calls - 1),
            };
        }
        match life == self.life && !self.has_crashed.load(Relaxed) {
            true => Ok(()),
            false => Err(io::Error::other("the process is dead")),
        }
    }

    fn try_sync(&mut self, life: u64) -> io::Result<()> {
        if life == self.life && std::mem::take(&mut self.threats.fails_next_sync) {
            self.has_failed_sync = true;
            return Err(io::Error::other(FAILED_SYNC));
        }
        Ok(())
    }

    fn reserve(&mut self, more_bytes: usize) -> io::Result<()> {
        let is_over = |capacity| more_bytes > 0 && self.size_bytes() + more_bytes > capacity;
        if self.threats.capacity_bytes.is_some_and(is_over) {
            self.has_been_full = true;
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn size_bytes(&self) -> usize {
        self.folders.values().map(Folder::size_bytes).sum()
    }
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        let has_crashed = Arc::<AtomicBool>::default();
        let device = Arc::new(Mutex::new(Device {
            folders: BTreeMap::new(),
            random: Rng::with_seed(seed),
            life: 0,
            threats: Threats::default(),
            has_crashed: has_crashed.clone(),
            has_failed_sync: false,
            has_been_full: false,
            power_cuts: 0,
        }));
        Self {
            device,
            has_crashed,
        }
    }

    /// A directory, for the present process.
    pub fn mount(&self, path: impl Into<PathBuf>) -> Arc<dyn Storage> {
        Arc::new(Mount {
            device: self.device.clone(),
            path: path.into(),
            life: self.device.lock().life,
        })
    }

    pub fn size_bytes(&self) -> usize {
        self.device.lock().size_bytes()
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        self.device.lock().folders.keys().cloned().collect()
    }

    pub fn wipe(&self, folder: impl AsRef<Path>) {
        self.device.lock().folders.remove(folder.as_ref());
    }

    /// Fails all that the present process still does, such as the sync of a queue that is dropped.
    /// The page cache stays.
    pub fn end_process(&self) {
        let mut device = self.device.lock();
        device.life += 1;
        (device.has_failed_sync, device.has_been_full) = (false, false);
        self.has_crashed.store(false, Relaxed);
    }

    /// Loses the page cache. The process must have ended.
    pub fn cut_power(&self) {
        let device = &mut *self.device.lock();
        device.power_cuts += 1;
        let mut may_tear = true;
        for folder in device.folders.values_mut() {
            let rebuilt = folder.cut_power(&mut device.random, &mut may_tear);
            rebuilt.expect(IN_MEMORY);
        }
    }

    pub fn power_cuts(&self) -> u32 {
        self.device.lock().power_cuts
    }

    /// Lets this many more calls through, be they this process's or the next one's recovery.
    pub fn crash_after(&self, calls: u32) {
        self.device.lock().threats.calls_until_crash = Some(calls);
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crashed.load(Relaxed)
    }

    pub fn fail_next_sync(&self) {
        self.device.lock().threats.fails_next_sync = true;
    }

    /// Leaves no room beyond what the files take now. Their blocks stay writable.
    pub fn fill(&self) {
        let mut device = self.device.lock();
        device.threats.capacity_bytes = Some(device.size_bytes());
    }

    pub fn make_room(&self) {
        self.device.lock().threats.capacity_bytes = None;
    }

    /// Holds back the faults that have yet to strike, for a look at the files.
    pub fn unharmed<T>(&self, look: impl FnOnce() -> T) -> T {
        let threats = std::mem::take(&mut self.device.lock().threats);
        let seen = look();
        self.device.lock().threats = threats;
        seen
    }

    /// Whether this error passes on a fault that the present process has met.
    pub fn explains(&self, error: &tourbillon::Error) -> bool {
        let device = self.device.lock();
        (device.has_been_full && error.is_full())
            || (device.has_failed_sync && error.to_string().contains(FAILED_SYNC))
    }

    /// Picks a bit of some synced file, if there is one.
    pub fn pick_bit(&self) -> Option<Flip> {
        let device = &mut *self.device.lock();
        let (path, folder) = device.random.choice(&device.folders)?;
        let (name, image) = device.random.choice(&folder.files)?;
        Some(Flip {
            folder: path.clone(),
            file: name.clone(),
            bit: device.random.choice(0..image.lock().durable.len() * 8)?,
        })
    }

    /// Flipping it a second time mends it.
    pub fn flip(&self, flip: &Flip) {
        if let Some(folder) = self.device.lock().folders.get(&flip.folder) {
            folder.flip(&flip.file, flip.bit).expect(IN_MEMORY);
        }
    }
}
