//! A directory and its files as one process sees them. Every call passes the device's faults.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tourbillon::wal::{File, Map, Storage};

use super::Device;
use super::folder::{Folder, Inode};

#[derive(Clone, Debug)]
pub struct Mount {
    pub device: Arc<Mutex<Device>>,
    pub path: PathBuf,
    /// The process that it belongs to.
    pub life: u64,
}

#[derive(Debug)]
struct OpenFile {
    mount: Mount,
    cached: Box<dyn File>,
    image: Inode,
}

impl Mount {
    fn call(&self) -> io::Result<MutexGuard<'_, Device>> {
        let mut device = self.device.lock();
        device.admit(self.life)?;
        Ok(device)
    }

    fn in_folder<T>(&self, call: impl FnOnce(&mut Folder) -> io::Result<T>) -> io::Result<T> {
        call(self.call()?.folders.entry(self.path.clone()).or_default())
    }
}

impl Storage for Mount {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.in_folder(|folder| folder.cache.list())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = self.in_folder(|folder| {
            Ok(OpenFile {
                mount: self.clone(),
                cached: folder.cache.open(name)?,
                image: folder.files.entry(name.to_owned()).or_default().clone(),
            })
        })?;
        Ok(Box::new(file))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.in_folder(|folder| {
            folder.files.remove(name);
            folder.cache.remove(name)
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.device.lock().try_sync(self.life)?;
        self.in_folder(|folder| {
            folder.sync();
            Ok(())
        })
    }

    fn entropy(&self) -> u64 {
        self.device.lock().random.u64(..)
    }
}

impl File for OpenFile {
    fn grow(&self, size: u64) -> io::Result<()> {
        let mut device = self.mount.call()?;
        let more_bytes = (size as usize).saturating_sub(self.image.lock().size_bytes);
        device.reserve(more_bytes)?;
        self.image.lock().size_bytes += more_bytes;
        self.cached.grow(size)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut device = self.mount.device.lock();
        let was_alive = device.life == self.mount.life;
        let admitted = device.admit(self.mount.life);
        let written = match admitted {
            Ok(()) => bytes,
            // The process dies in the middle of this very write.
            Err(_) if was_alive => &bytes[..device.random.usize(..=bytes.len())],
            Err(_) => return admitted,
        };
        self.cached.write_at(offset, written)?;
        self.image.lock().write(offset as usize, written);
        admitted
    }

    fn sync(&self) -> io::Result<()> {
        let (mut device, mut image) = (self.mount.call()?, self.image.lock());
        let synced = device.try_sync(self.mount.life);
        match synced {
            Ok(()) => image.sync(),
            Err(_) => image.sync_in_part(&mut device.random, &mut false),
        }
        synced
    }

    fn map(&self) -> io::Result<Map> {
        self.cached.map()
    }
}
