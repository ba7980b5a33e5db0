//! The mark: which segment is the oldest, and how far the log is known to be synced.
//!
//! It is written after each sync of the log and is itself synced only now and then. So it may be
//! behind after a power cut, and is never ahead. Damage before it cannot be a torn write.

use crate::Result;
use crate::format::{BadHeader, FILE_HEADER_BYTES, FileHeader, MARK_MAGIC};
use crate::storage::{Folder, Handle};

pub(crate) const NAME: &str = "mark";
pub(crate) const SIZE_BYTES: u64 = 2 * COPY_BYTES as u64;
/// Each of the two copies has a sector to itself, so that one bad sector loses nothing.
const COPY_BYTES: usize = 512;

#[derive(Debug)]
pub(crate) struct Mark {
    file: Handle,
    pub value: FileHeader,
    unsynced: bool,
}

impl Mark {
    /// The later of the intact copies.
    pub fn read(folder: &Folder) -> Result<Result<FileHeader, BadHeader>> {
        let map = folder.open(NAME)?.map()?;
        let copy =
            |offset| FileHeader::decode(map.get(offset, FILE_HEADER_BYTES as usize), MARK_MAGIC);
        Ok(match (copy(0), copy(COPY_BYTES)) {
            (Err(newer @ BadHeader::Newer { intact: true, .. }), _) => Err(newer),
            (Ok(a), Ok(b)) => Ok(std::cmp::max_by_key(a, b, |mark| {
                (mark.segment, mark.synced)
            })),
            (Ok(only), _) | (_, Ok(only)) => Ok(only),
            (Err(bad), _) => Err(bad),
        })
    }

    /// Writes and syncs the whole file, and its name.
    pub fn create(folder: &Folder, value: FileHeader) -> Result<Self> {
        let file = folder.open(NAME)?;
        file.grow(SIZE_BYTES)?;
        let mut mark = Self {
            file,
            value,
            unsynced: true,
        };
        mark.write(value)?;
        mark.sync()?;
        folder.sync()?;
        Ok(mark)
    }

    pub fn write(&mut self, value: FileHeader) -> Result<()> {
        let copy = value.encode(MARK_MAGIC);
        let mut bytes = [0; COPY_BYTES + FILE_HEADER_BYTES as usize];
        bytes[..copy.len()].copy_from_slice(&copy);
        bytes[COPY_BYTES..].copy_from_slice(&copy);
        self.value = value;
        self.unsynced = true;
        self.file.write_at(0, &bytes)
    }

    pub fn sync(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unsynced) {
            self.file.sync()?;
        }
        Ok(())
    }
}
