//! Where records lie in the log, and how much of each segment is still needed.

use std::collections::VecDeque;
use std::sync::Arc;

use super::op::{self, Op, Standing};
use super::record::Stored;
use crate::wal::{self, ENTRY_HEADER_BYTES, Location, Segment};

const KEYED: u32 = 1 << 31;
const AMENDED: u32 = 1 << 30;

/// Where one record lies.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub(super) struct Spot {
    /// Its latest entry: the `Schedule`, or an `Amend` that points to that.
    latest: Location,
    /// The length of the `Schedule`'s body, and two flags.
    size: u32,
}

impl Spot {
    #[inline]
    pub fn new(location: Location, body_bytes: usize, is_keyed: bool) -> Self {
        Self {
            latest: location,
            size: body_bytes as u32 | if is_keyed { KEYED } else { 0 },
        }
    }

    pub fn amended_at(self, location: Location) -> Self {
        Self {
            latest: location,
            size: self.size | AMENDED,
        }
    }

    pub fn is_keyed(self) -> bool {
        self.size & KEYED != 0
    }

    fn body_bytes(self) -> u32 {
        self.size & !(KEYED | AMENDED)
    }

    fn disk_bytes(self) -> u64 {
        u64::from(self.body_bytes()) + ENTRY_HEADER_BYTES as u64
    }
}

#[derive(Debug)]
struct Shelved {
    segment: Arc<Segment>,
    live_bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct Shelf {
    /// By number. A segment that never got an entry is absent.
    segments: VecDeque<Shelved>,
    first_number: u32,
    live_bytes: u64,
    largest_segment_bytes: u64,
}

impl Shelf {
    /// What all records take in the log.
    pub fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    pub fn live_bytes_in(&self, segment: u32) -> u64 {
        self.position(segment)
            .map_or(0, |at| self.segments[at].live_bytes)
    }

    pub fn largest_segment_bytes(&self) -> u64 {
        self.largest_segment_bytes
    }

    /// Takes note of a segment that has been appended to.
    #[inline]
    pub fn add(&mut self, segment: &Arc<Segment>) {
        let is_known = |last: &Shelved| last.segment.number() >= segment.number();
        if !self.segments.back().is_some_and(is_known) {
            self.segments.push_back(Shelved {
                segment: segment.clone(),
                live_bytes: 0,
            });
            self.take_stock();
        }
    }

    /// Forgets the oldest segment, if `segment` is its number.
    pub fn discard(&mut self, segment: u32) {
        self.segments
            .pop_front_if(|first| first.segment.number() == segment);
        self.take_stock();
    }

    #[inline]
    pub fn charge(&mut self, spot: Spot) {
        self.live_bytes += spot.disk_bytes();
        if let Some(at) = self.position(spot.latest.segment) {
            self.segments[at].live_bytes += spot.disk_bytes();
        }
    }

    #[inline]
    pub fn refund(&mut self, spot: Spot) {
        self.live_bytes -= spot.disk_bytes();
        // If the amendment is damaged, its segment stays charged until compaction has read it all.
        if let Ok((origin, _)) = self.origin(spot)
            && let Some(at) = self.position(origin.segment)
        {
            let shelved = &mut self.segments[at];
            shelved.live_bytes = shelved.live_bytes.saturating_sub(spot.disk_bytes());
        }
    }

    #[inline]
    pub fn find(&self, spot: Spot) -> wal::Result<Stored> {
        let (location, amended) = self.origin(spot)?;
        Ok(Stored {
            segment: self.segment(location, spot)?.clone(),
            location,
            amended,
        })
    }

    /// The start of the body of a record's latest entry, for prefetching. The processor follows a
    /// longer one by itself.
    #[inline]
    pub fn glimpse(&self, spot: Spot) -> Option<&[u8]> {
        let segment = &self.segments[self.position(spot.latest.segment)?].segment;
        segment.body(spot.latest, spot.body_bytes().min(256) as usize)
    }

    /// Where the record's `Schedule` is, and its standing if that has been amended since.
    #[inline]
    pub fn origin(&self, spot: Spot) -> wal::Result<(Location, Option<Standing>)> {
        if spot.size & AMENDED == 0 {
            return Ok((spot.latest, None));
        }
        let segment = self.segment(spot.latest, spot)?;
        match Op::of(segment, segment.read(spot.latest)?)? {
            Op::Amend(amend) => Ok((amend.origin, Some(amend.standing))),
            _ => Err(op::foreign(segment, spot.latest)),
        }
    }

    #[inline]
    fn segment(&self, location: Location, of: Spot) -> wal::Result<&Arc<Segment>> {
        match self.position(location.segment) {
            Some(at) => Ok(&self.segments[at].segment),
            None => {
                let latest = self
                    .position(of.latest.segment)
                    .expect("it was added first");
                Err(op::foreign(&self.segments[latest].segment, of.latest))
            }
        }
    }

    #[inline]
    fn position(&self, segment: u32) -> Option<usize> {
        let number = |shelved: &Shelved| shelved.segment.number();
        let guess = segment.wrapping_sub(self.first_number) as usize;
        if self.segments.get(guess).map(number) == Some(segment) {
            return Some(guess);
        }
        self.segments.binary_search_by_key(&segment, number).ok()
    }

    fn take_stock(&mut self) {
        let segments = || self.segments.iter().map(|shelved| &shelved.segment);
        self.first_number = segments().next().map_or(0, |first| first.number());
        self.largest_segment_bytes = segments().map(|s| s.size_bytes()).max().unwrap_or(0);
    }
}
