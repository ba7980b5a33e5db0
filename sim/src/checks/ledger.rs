//! What is known of every record, from outside the product.

use std::num::NonZeroU32;

/// Records are numbered from zero, and carry their number in their value.
pub type Number = usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// It may come or not: it is unconfirmed, has expired, or was cancelled too late.
    #[default]
    Unsure,
    Owed,
    Cancelled,
}

/// Of two records in one line, the one of lower rank comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    pub rank: (u64, u64),
}

/// One cache line, since a long run spends much of its time fetching these. Hence the packed
/// place and lag.
#[derive(Clone, Debug, Default)]
#[repr(align(64))]
pub struct Entry {
    /// Its place in [`Ledger::kinds`].
    pub kind: usize,
    /// Its deadline, or when it was produced if it has none.
    pub due_us: u64,
    pub has_deadline: bool,
    /// Whether it is on a consumer's disk or in the relay's state, so that its offset may be committed.
    pub is_parked: bool,
    /// How many repeats the documented faults allow.
    pub excuses: u32,
    /// When it first came, or zero.
    pub delivered_at_us: u64,
    fate: Fate,
    deliveries: u32,
    /// Counted from one.
    line: Option<NonZeroU32>,
    rank: (u64, u64),
    has_lag: bool,
    lag_us: u64,
}

const _: () = assert!(size_of::<Entry>() == 64);

impl Entry {
    pub fn place(&self) -> Option<Place> {
        let (line, rank) = (self.line?.get() as usize - 1, self.rank);
        Some(Place { line, rank })
    }

    pub fn set_place(&mut self, place: Option<Place>) {
        self.line = place.and_then(|place| NonZeroU32::new(place.line as u32 + 1));
        self.rank = place.map_or((0, 0), |place| place.rank);
    }

    /// Until its first hand-over.
    pub fn lag_us(&self) -> Option<u64> {
        self.has_lag.then_some(self.lag_us)
    }

    pub fn fate(&self) -> Fate {
        self.fate
    }

    pub fn deliveries(&self) -> u32 {
        self.deliveries
    }

    pub fn is_outstanding(&self) -> bool {
        self.fate == Fate::Owed && self.deliveries == 0
    }
}

pub struct Ledger {
    /// The groups of records whose lag is shown apart, such as topics.
    pub kinds: Vec<String>,
    pub entries: Vec<Entry>,
    /// Records that a handler was at work on when its process ended.
    pub cut_short: u64,
    outstanding: usize,
}

impl Ledger {
    pub fn with_capacity(records: usize) -> Self {
        Self {
            kinds: Vec::new(),
            entries: Vec::with_capacity(records),
            cut_short: 0,
            outstanding: 0,
        }
    }

    /// A new record, which is not owed until it is confirmed.
    pub fn add(&mut self, kind: usize, due_us: u64, has_deadline: bool) -> Number {
        self.entries.push(Entry {
            kind,
            due_us,
            has_deadline,
            ..Entry::default()
        });
        self.entries.len() - 1
    }

    pub fn set_fate(&mut self, number: Number, fate: Fate) {
        self.change(number, |entry| entry.fate = fate);
    }

    pub fn excuse(&mut self, numbers: impl IntoIterator<Item = Number>) {
        for number in numbers {
            self.entries[number].excuses += 1;
        }
    }

    /// Only the first call for a record counts.
    pub fn measure_lag(&mut self, number: Number, clock_us: u64) {
        let entry = &mut self.entries[number];
        if !std::mem::replace(&mut entry.has_lag, true) {
            entry.lag_us = clock_us.saturating_sub(entry.due_us);
        }
    }

    /// How many records are owed and not delivered.
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    pub fn outstanding_numbers(&self) -> impl Iterator<Item = Number> {
        (0..self.entries.len())
            .filter(|&number| self.entries[number].is_outstanding())
            .take(self.outstanding)
    }

    pub(super) fn count_delivery(&mut self, number: Number, now_us: u64) {
        self.change(number, |entry| {
            if entry.deliveries == 0 {
                entry.delivered_at_us = now_us;
            }
            entry.deliveries += 1;
        });
    }

    fn change(&mut self, number: Number, change: impl FnOnce(&mut Entry)) {
        let entry = &mut self.entries[number];
        self.outstanding -= usize::from(entry.is_outstanding());
        change(entry);
        self.outstanding += usize::from(entry.is_outstanding());
    }
}
