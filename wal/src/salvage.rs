//! Reading past damage.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::format::{BadHeader, ENDS_SEGMENT, FileHeader, LogId, segment_name};
use crate::mark;
use crate::recovery::{Contents, Listing, end_of_whole_batches, holds_confirmed_data};
use crate::storage::Folder;
use crate::{Entry, Error, Location, Result, Segment, Storage};

/// A stretch of a log that [`salvage`] could not read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The file.
    pub path: PathBuf,
    /// Which of its bytes. Empty if they are no longer there.
    pub bytes: Range<u64>,
    /// What was wrong at the start.
    pub cause: &'static str,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.bytes;
        write!(f, "{:?}, bytes {start} to {end}: {}", self.path, self.cause)
    }
}

/// Passes every intact entry of a damaged log to `visit`, in order, and lists what lies between
/// them. A confirmed batch with a damaged entry yields its other entries. It changes nothing on disk.
///
/// # Errors
/// [`Error::NoLog`] if no file says which log this is, [`Error::NewerFormat`], [`Error::Io`], or
/// whatever `visit` returns.
pub fn salvage(
    storage: Arc<dyn Storage>,
    mut visit: impl FnMut(&Arc<Segment>, Entry<'_>) -> Result<()>,
) -> Result<(Contents, Vec<Gap>)> {
    let folder = Folder(storage);
    let listing = Listing::of(&folder)?;
    let mut gaps = Vec::new();
    let gap = |name: &str, bytes, cause| Gap {
        path: folder.path().join(name),
        bytes,
        cause,
    };
    let stored = match listing.mark(&folder) {
        Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => None,
        other => other?,
    };
    let mark = stored.map_or_else(|| stand_in_mark(&folder, &listing), Ok)?;
    if stored.is_none() {
        gaps.push(gap(
            mark::NAME,
            0..mark::SIZE_BYTES,
            "the file is missing or unreadable",
        ));
    }

    let mut segments = Vec::new();
    let mut expected = mark.segment;
    for &number in listing.segments.range(mark.segment..) {
        if number != expected && holds_confirmed_data(expected, mark) {
            gaps.push(gap(&segment_name(expected), 0..0, MISSING));
        }
        expected = number.saturating_add(1);
        let segment = Segment::map(&folder.open(&segment_name(number))?, mark.log, number)?;
        if header(&segment)? != Some(segment.expected_header())
            && holds_confirmed_data(number, mark)
        {
            let bytes = 0..segment.start().offset.into();
            gaps.push(gap(
                &segment_name(number),
                bytes,
                "the file's header is unreadable",
            ));
        }
        segments.push(Arc::new(segment));
    }
    if stored.is_some() && holds_confirmed_data(expected, mark) {
        gaps.push(gap(&segment_name(expected), 0..0, MISSING));
    }

    let end = stored.map(|mark| end_of_whole_batches(&segments, mark.synced));
    for segment in &segments {
        scan(segment, end, &mut visit, &mut gaps)?;
    }
    Ok((listing.contents(&folder, mark, &segments)?, gaps))
}

const MISSING: &str = "the file is missing, as are any between it and the next that exists";

/// With no mark, a segment says which log this is, and everything counts as confirmed.
fn stand_in_mark(folder: &Folder, listing: &Listing) -> Result<FileHeader> {
    for &number in &listing.segments {
        let segment = Segment::map(&folder.open(&segment_name(number))?, LogId(0), number)?;
        if let Some(header) = header(&segment)? {
            return Ok(FileHeader {
                log: header.log,
                segment: listing.segments.first().map_or(number, |first| *first),
                synced: Location::from_bits(u64::MAX),
            });
        }
    }
    Err(Error::NoLog {
        path: folder.path().into(),
    })
}

fn header(segment: &Segment) -> Result<Option<FileHeader>> {
    match segment.file_header() {
        Err(BadHeader::Newer {
            version,
            intact: true,
        }) => Err(Error::NewerFormat {
            path: segment.path().into(),
            version,
        }),
        header => Ok(header.ok()),
    }
}

/// Visits a segment's intact entries up to `end`, the log's end if that is known.
fn scan(
    segment: &Arc<Segment>,
    end: Option<Location>,
    visit: &mut impl FnMut(&Arc<Segment>, Entry<'_>) -> Result<()>,
    gaps: &mut Vec<Gap>,
) -> Result<()> {
    let limit = end.map_or(segment.end(), |end| end.min(segment.end()));
    let mut at = segment.start();
    while end.is_none_or(|end| at < end) {
        let cause = match segment.parse(at) {
            Ok((header, _)) if header.has(ENDS_SEGMENT) => break,
            Ok((_, entry)) => {
                visit(segment, entry)?;
                at = entry.next();
                continue;
            }
            Err(cause) => cause,
        };
        let mut offsets = (at.offset.saturating_add(1)..limit.offset).map(|o| segment.at(o));
        let resume = offsets.find(|&next| segment.header_at(next).is_ok());
        let stop = resume.unwrap_or(limit).max(at);
        let skipped = segment.bytes(at.offset as usize, (stop.offset - at.offset) as usize);
        let is_unused = end.is_none()
            && resume.is_none()
            && skipped.is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0));
        if !is_unused {
            gaps.push(Gap {
                path: segment.path().into(),
                bytes: at.offset.into()..stop.offset.into(),
                cause,
            });
        }
        match resume {
            Some(next) => at = next,
            None => break,
        }
    }
    Ok(())
}
