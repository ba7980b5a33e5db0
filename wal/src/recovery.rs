//! Finding out what a directory holds, and making it fit to append to.
//!
//! Unsynced pages reach the disk in any order, so a good entry after a bad one proves nothing.
//! The mark decides:
//!
//! | Found                                  | Before the mark | From the mark on            |
//! |----------------------------------------|-----------------|-----------------------------|
//! | An intact entry                        | Replay it       | Replay it if its batch ends |
//! | A seal                                 | Next segment    | Next segment                |
//! | A bad entry, or the end of the file    | Damage          | The log ends here           |
//! | A segment is missing, or its header bad| Damage          | The log ends before it      |
//! | A newer format version                 | Refuse          | Refuse                      |

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::chain::{Chain, Writable};
use crate::format::{
    BadHeader, ENDS_BATCH, ENDS_SEGMENT, FILE_HEADER_BYTES, FileHeader, segment_name,
    segment_number,
};
use crate::mark::{self, Mark};
use crate::storage::{Folder, Handle};
use crate::{Entry, Error, Location, Result, Ring, Segment, Storage, ring};

/// What a log holds besides its entries.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Contents {
    /// The numbers found in the [`Ring`], in no order.
    pub ring: Vec<u64>,
    /// How many segment files there are.
    pub segments: usize,
    /// Their total size.
    pub disk_bytes: u64,
}

/// Verifies a log and passes every entry to `visit`, in order. It changes nothing on disk.
///
/// # Errors
/// [`Error::NoLog`], [`Error::Damaged`], [`Error::NewerFormat`], or whatever `visit` returns.
pub fn read(
    storage: Arc<dyn Storage>,
    visit: impl FnMut(&Arc<Segment>, Entry<'_>) -> Result<()>,
) -> Result<Contents> {
    let folder = Folder(storage);
    let listing = Listing::of(&folder)?;
    let mark = listing.mark(&folder)?.ok_or_else(|| Error::NoLog {
        path: folder.path().into(),
    })?;
    let survey = Survey::take(&folder, &listing, mark)?;
    survey.replay(visit)?;
    listing.contents(&folder, mark, &survey.segments)
}

/// The files of a directory that belong to a log.
#[derive(Debug)]
pub(crate) struct Listing {
    pub segments: BTreeSet<u32>,
    has_mark: bool,
    has_ring: bool,
}

impl Listing {
    pub fn of(folder: &Folder) -> Result<Self> {
        let names = folder.list()?;
        Ok(Self {
            segments: names
                .iter()
                .filter_map(|name| segment_number(name))
                .collect(),
            has_mark: names.iter().any(|name| name == mark::NAME),
            has_ring: names.iter().any(|name| name == ring::NAME),
        })
    }

    /// `None` if there is no log yet. The mark is the first file of a new log, so segments
    /// without one are damage, and half a mark without segments is an interrupted creation.
    pub fn mark(&self, folder: &Folder) -> Result<Option<FileHeader>> {
        let path = folder.path().join(mark::NAME);
        match self.has_mark.then(|| Mark::read(folder)).transpose()? {
            Some(Ok(mark)) => Ok(Some(mark)),
            Some(Err(BadHeader::Newer { version, .. })) => {
                Err(Error::NewerFormat { path, version })
            }
            _ if self.segments.is_empty() => self.check_unused(folder).map(|()| None),
            Some(Err(BadHeader::Unreadable)) => Err(Error::damaged(path, 0, "no copy is intact")),
            None => Err(Error::damaged(path, 0, "the file is missing")),
        }
    }

    /// A new log must not overwrite someone else's files that happen to have its names.
    fn check_unused(&self, folder: &Folder) -> Result<()> {
        let is_foreign = |mark: Handle| -> Result<bool> {
            let size_bytes = mark.map()?.len() as u64;
            Ok(size_bytes != 0 && size_bytes != mark::SIZE_BYTES)
        };
        let name = match self.has_mark {
            true if is_foreign(folder.open(mark::NAME)?)? => mark::NAME,
            false if self.has_ring => ring::NAME,
            _ => return Ok(()),
        };
        let path = folder.path().join(name);
        Err(Error::ForeignFile { path })
    }

    pub fn contents(
        &self,
        folder: &Folder,
        mark: FileHeader,
        segments: &[Arc<Segment>],
    ) -> Result<Contents> {
        let ring = self.has_ring.then(|| Ring::read(folder, mark.log));
        Ok(Contents {
            ring: ring.transpose()?.unwrap_or_default(),
            segments: segments.len(),
            disk_bytes: segments.iter().map(|segment| segment.size_bytes()).sum(),
        })
    }
}

/// The usable segments, and where the last whole batch ends.
#[derive(Debug)]
pub(crate) struct Survey {
    mark: FileHeader,
    pub segments: Vec<Arc<Segment>>,
    end: Location,
}

impl Survey {
    pub fn take(folder: &Folder, listing: &Listing, mark: FileHeader) -> Result<Self> {
        let mut segments = Vec::new();
        for number in mark.segment..=u32::MAX {
            let path = folder.path().join(segment_name(number));
            let fault = if listing.segments.contains(&number) {
                let file = folder.open(&segment_name(number))?;
                let segment = Segment::map(&file, mark.log, number)?;
                match segment.file_header() {
                    Ok(header) if header == segment.expected_header() => {
                        segments.push(Arc::new(segment));
                        continue;
                    }
                    Ok(_) => "the file belongs to another log, or has been renamed",
                    Err(BadHeader::Unreadable) => "the file's header is unreadable",
                    Err(BadHeader::Newer { version, .. }) => {
                        return Err(Error::NewerFormat { path, version });
                    }
                }
            } else {
                "the file is missing"
            };
            if holds_confirmed_data(number, mark) {
                return Err(Error::damaged(path, 0, fault));
            }
            break;
        }
        let end = end_of_whole_batches(&segments, mark.synced);
        Ok(Self {
            mark,
            segments,
            end,
        })
    }

    pub fn replay(
        &self,
        mut visit: impl FnMut(&Arc<Segment>, Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        for segment in &self.segments {
            let mut at = segment.start();
            while at < self.end {
                let (header, entry) = segment
                    .parse(at)
                    .map_err(|cause| segment.damage(at, cause))?;
                if header.has(ENDS_SEGMENT) {
                    break;
                }
                visit(segment, entry)?;
                at = entry.next();
            }
            segment.set_end(at.offset);
        }
        Ok(())
    }

    /// Clears the torn tail, removes stray files, and syncs what was found, so that none of it can
    /// vanish after the log has acted on it. `None` if there is no segment yet.
    pub fn repair(self, folder: &Folder, listing: &Listing) -> Result<Option<Chain>> {
        let usable: BTreeSet<_> = self.segments.iter().map(|s| s.number()).collect();
        for &stray in listing.segments.difference(&usable) {
            folder.remove(&segment_name(stray))?;
        }
        let (mut sealed, mut open) = (VecDeque::new(), VecDeque::new());
        for segment in self.segments {
            if segment.number() < self.mark.synced.segment {
                sealed.push_back(segment);
                continue;
            }
            let file = Arc::new(folder.open(&segment_name(segment.number()))?);
            let writable = Writable { segment, file };
            let is_sealed = writable.segment.number() < self.end.segment;
            rewrite_unconfirmed(&writable, self.mark.synced, is_sealed)?;
            if is_sealed {
                sealed.push_back(writable.segment);
            } else {
                open.push_back(writable);
            }
        }
        Ok(open.pop_front().map(|tail| Chain {
            sealed,
            spares: open,
            ..Chain::new(tail)
        }))
    }
}

pub(crate) fn holds_confirmed_data(segment: u32, mark: FileHeader) -> bool {
    let offset = FILE_HEADER_BYTES;
    Location { segment, offset } < mark.synced
}

/// Follows intact entries from the mark on, and returns the end of the last whole batch.
pub(crate) fn end_of_whole_batches(segments: &[Arc<Segment>], synced: Location) -> Location {
    let mut end = synced;
    let unconfirmed = segments.iter().filter(|s| s.number() >= synced.segment);
    for (segment, number) in unconfirmed.zip(synced.segment..=u32::MAX) {
        if segment.number() != number {
            break;
        }
        let mut at = segment.start().max(synced);
        loop {
            match segment.parse(at) {
                Ok((header, _)) if header.has(ENDS_SEGMENT) => break,
                Ok((header, entry)) => {
                    at = entry.next();
                    if header.has(ENDS_BATCH) {
                        end = at;
                    }
                }
                Err(_) => return end,
            }
        }
    }
    end
}

/// After a failed sync the page cache holds bytes that the disk lacks, and calls them clean. Only
/// writing them again makes the next sync mean something.
fn rewrite_unconfirmed(writable: &Writable, synced: Location, is_sealed: bool) -> Result<()> {
    const PIECE_BYTES: usize = 1 << 20;
    let Writable { segment, file } = writable;
    let start = segment.start().max(synced).offset as usize;
    let end = if is_sealed {
        segment.end().after(0)
    } else {
        segment.end()
    };
    if segment.number() > synced.segment || synced == segment.start() {
        writable.write_header()?;
    }
    for offset in (start..end.offset as usize).step_by(PIECE_BYTES) {
        let piece = segment
            .map
            .get(offset, PIECE_BYTES.min(end.offset as usize - offset));
        file.write_at(offset as u32, &Vec::from(piece.unwrap_or_default()))?;
    }
    if !is_sealed {
        // A file that was cut short at its last entry still needs room for a seal.
        let with_seal = end.after(0).offset.into();
        if segment.size_bytes() < with_seal {
            file.grow(with_seal)?;
        }
        file.zero_from(end.offset)?;
    }
    file.sync()
}
