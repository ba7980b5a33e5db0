//! One directory: its page cache, and the names that a power cut would leave.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tourbillon::wal::{Memory, Storage};

use super::image::Image;

pub type Inode = Arc<Mutex<Image>>;

#[derive(Debug, Default)]
pub struct Folder {
    pub cache: Memory,
    pub files: BTreeMap<String, Inode>,
    synced_files: BTreeMap<String, Inode>,
}

impl Folder {
    pub fn sync(&mut self) {
        self.synced_files.clone_from(&self.files);
    }

    pub fn size_bytes(&self) -> usize {
        self.files.values().map(|file| file.lock().size_bytes).sum()
    }

    /// Each creation and removal since the last sync is kept or undone by itself.
    pub fn cut_power(&mut self, random: &mut Rng, may_tear: &mut bool) -> io::Result<()> {
        let mut synced = std::mem::take(&mut self.synced_files);
        for (name, file) in std::mem::take(&mut self.files) {
            let before = synced.remove(&name);
            let survivor = if random.bool() { Some(file) } else { before };
            self.files.extend(survivor.map(|file| (name, file)));
        }
        let revived = synced.into_iter().filter(|_| random.bool());
        self.files.extend(revived);
        self.sync();

        self.cache = Memory::new();
        for (name, image) in &self.files {
            let (cached, mut image) = (self.cache.open(name)?, image.lock());
            image.cut_power(random, may_tear);
            cached.grow(image.durable.len() as u64)?;
            cached.write_at(0, &image.durable)?;
        }
        Ok(())
    }

    /// Flips a bit on the device and in the page cache alike.
    pub fn flip(&self, name: &str, bit: usize) -> io::Result<()> {
        let mut image = self.files[name].lock();
        let byte = &mut image.durable[bit / 8];
        *byte ^= 1 << (bit % 8);
        self.cache.open(name)?.write_at(bit as u64 / 8, &[*byte])
    }
}
