/// How long a refusal limits the window. Topics get reconfigured, and culprits cancelled.
const CEILING_LASTS_US: u64 = 60_000_000;

/// A record this small is not suspected for its size.
const HARMLESS_BYTES: usize = 512;

/// How many bytes of one topic may be with the broker at a time.
///
/// Kafka refuses whole batches, and a refusal in a stream costs every topic a new client.
/// So records stream only within a size that the topic has already taken at once. More than that
/// goes as a trial: sent together, with nothing behind it until it is answered. A trial may double
/// the size, and a refusal halves it until one record is to blame.
#[derive(Debug)]
pub(super) struct Window {
    proven_bytes: usize,
    ceiling_bytes: usize,
    ceiling_since_us: u64,
    max_bytes: usize,
    taken: Shape,
}

/// What topics refuse single records for: their size, and on a compacted topic a missing key.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub bytes: usize,
    pub is_keyless: bool,
}

impl Shape {
    /// Stretches this to cover `other` too.
    pub fn widen(&mut self, other: Self) {
        self.bytes = self.bytes.max(other.bytes);
        self.is_keyless |= other.is_keyless;
    }
}

impl Window {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            proven_bytes: 0,
            ceiling_bytes: max_bytes,
            ceiling_since_us: 0,
            max_bytes,
            taken: Shape::default(),
        }
    }

    /// The size that records can stream within.
    pub fn proven_bytes(&self) -> usize {
        self.proven_bytes
    }

    /// The size of a trial.
    pub fn trial_bytes(&self) -> usize {
        self.proven_bytes.saturating_mul(2).min(self.ceiling_bytes)
    }

    /// Whether a trial could make room for a record of this size.
    pub fn can_grow_by(&self, bytes: usize) -> bool {
        self.proven_bytes + bytes <= self.ceiling_bytes
    }

    /// Whether a record is unlike any that the topic has taken, and so must go alone. The slack
    /// keeps records that grow steadily from each costing a round trip.
    pub fn is_suspect(&self, record: Shape) -> bool {
        let usual_bytes = (self.taken.bytes + self.taken.bytes / 16).max(HARMLESS_BYTES);
        record.bytes > usual_bytes || (record.is_keyless && !self.taken.is_keyless)
    }

    /// The topic took all of a flight.
    pub fn accepted(&mut self, bytes: usize, records: Shape) {
        self.proven_bytes = self.proven_bytes.max(bytes).min(self.ceiling_bytes);
        self.taken.widen(records);
    }

    /// Several records were refused together: for one of them, or for their total size.
    pub fn refused_together(&mut self, bytes: usize, now_us: u64) {
        self.ceiling_bytes = bytes / 2;
        self.ceiling_since_us = now_us;
        // A broker sees no gap before a new client's first write, so that write must be small.
        self.start_over();
    }

    /// Allows trials again if the last refusal is long past.
    pub fn forgive(&mut self, now_us: u64) {
        if now_us.abs_diff(self.ceiling_since_us) > CEILING_LASTS_US {
            self.ceiling_bytes = self.max_bytes;
        }
    }

    /// Makes the next record go alone. What the topic has refused still counts.
    pub fn start_over(&mut self) {
        self.proven_bytes = 0;
    }

    /// Forgets what was learned, so the next record goes alone.
    pub fn reset(&mut self) {
        *self = Self::new(self.max_bytes);
    }
}
