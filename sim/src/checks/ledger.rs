//! What is known of every record, from outside the product.

/// Records are numbered from zero, and carry their number in their value.
pub type Number = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It may come or not: it is unconfirmed, has expired, or was cancelled too late.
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

#[derive(Clone, Debug)]
pub struct Entry {
    /// Its place in [`Ledger::kinds`].
    pub kind: usize,
    /// Its deadline, or when it was produced if it has none.
    pub due_us: u64,
    pub has_deadline: bool,
    pub place: Option<Place>,
    /// Whether it is on a consumer's disk or in the relay's state, so that its offset may be committed.
    pub is_parked: bool,
    /// How many repeats the documented faults allow.
    pub excuses: u32,
    /// Until its first hand-over.
    pub lag_us: Option<u64>,
    /// When it first came, or zero.
    pub delivered_at_us: u64,
    fate: Fate,
    deliveries: u32,
}

impl Entry {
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
            place: None,
            is_parked: false,
            excuses: 0,
            lag_us: None,
            delivered_at_us: 0,
            fate: Fate::Unsure,
            deliveries: 0,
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
        entry
            .lag_us
            .get_or_insert(clock_us.saturating_sub(entry.due_us));
    }

    /// How many records are owed and not delivered.
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    pub fn outstanding_numbers(&self) -> impl Iterator<Item = Number> {
        (0..self.entries.len()).filter(|&number| self.entries[number].is_outstanding())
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
