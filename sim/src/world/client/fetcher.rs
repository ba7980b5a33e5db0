//! Fetching: one request at a time, which the broker holds until it has enough or has waited.

use std::collections::{BTreeMap, VecDeque};

use crate::world::kafka::{Log, Partition, Records};
use crate::world::{SECOND, World, next_beat};

/// A fetcher with nothing to fetch looks for work this often, unless it is woken.
const IDLE_US: u64 = SECOND;

/// Fetching stops while this many answers wait for the application.
const MOST_QUEUED: usize = 256;

/// One partition's part of an answer.
pub struct Fetched {
    pub partition: Partition,
    pub records: Records,
    /// The offset that was asked for. Below `low`, it was out of range.
    pub asked: i64,
    /// The next offset, which is past any markers.
    pub position: i64,
    pub low: i64,
    pub high: i64,
    version: u64,
}

pub struct Fetcher {
    /// `fetch.wait.max.ms`.
    wait_us: u64,
    cursors: BTreeMap<Partition, Cursor>,
    versions: u64,
    /// Whether the request in flight is for other cursors than the present ones.
    is_outdated: bool,
    is_woken: bool,
    state: State,
    queue: VecDeque<Fetched>,
}

#[derive(Clone, Copy)]
struct Cursor {
    offset: i64,
    /// An answer for an earlier one is thrown away.
    version: u64,
    is_paused: bool,
}

enum State {
    Idle {
        since_us: u64,
    },
    Asking {
        arrives_us: u64,
        asked: Vec<(Partition, Cursor)>,
    },
    Answered {
        arrives_us: u64,
        parts: Vec<Fetched>,
    },
}

impl Fetcher {
    pub fn new(wait_us: u64) -> Self {
        Self {
            wait_us,
            cursors: BTreeMap::new(),
            versions: 0,
            is_outdated: false,
            is_woken: false,
            state: State::Idle { since_us: 0 },
            queue: VecDeque::new(),
        }
    }

    /// Assigns or seeks, which wakes the fetcher. A partition that was paused stays paused.
    pub fn seek(&mut self, partition: Partition, offset: i64) {
        self.forget(partition);
        let is_paused = self.cursors.get(&partition).is_some_and(|c| c.is_paused);
        let cursor = Cursor {
            offset,
            version: self.versions,
            is_paused,
        };
        self.cursors.insert(partition, cursor);
        self.is_woken = true;
    }

    pub fn unassign(&mut self, partition: Partition) {
        self.forget(partition);
        if self.cursors.get(&partition).is_some_and(|c| !c.is_paused) {
            self.cursors.remove(&partition);
        }
    }

    /// Throws away what was prefetched.
    pub fn pause(&mut self, partition: Partition) {
        let unread = self.forget(partition);
        if let Some(cursor) = self.cursors.get_mut(&partition) {
            cursor.offset = unread.unwrap_or(cursor.offset);
            (cursor.version, cursor.is_paused) = (self.versions, true);
        }
    }

    /// Does not wake the fetcher.
    pub fn resume(&mut self, partition: Partition) {
        if let Some(cursor) = self.cursors.get_mut(&partition) {
            cursor.is_paused = false;
            self.is_outdated = true;
        }
    }

    pub fn pop(&mut self) -> Option<Fetched> {
        self.queue.pop_front()
    }

    /// Call it last in a step, so that it sees what the application has changed.
    pub fn step(&mut self, world: &mut World, is_online: bool) {
        while is_online && let Some(state) = self.next_state(world) {
            self.state = state;
        }
    }

    /// Drops a partition's queued records, and returns where they began.
    fn forget(&mut self, partition: Partition) -> Option<i64> {
        self.versions += 1;
        self.is_outdated = true;
        let first = self.queue.iter().find(|part| part.partition == partition);
        let unread = first.map(|part| part.asked);
        self.queue.retain(|part| part.partition != partition);
        unread
    }

    fn next_state(&mut self, world: &mut World) -> Option<State> {
        let now_us = world.now_us();
        match &mut self.state {
            &mut State::Idle { since_us } => self.ask(world, since_us),
            State::Asking { arrives_us, asked } => {
                world.reached(*arrives_us).then_some(())?;
                let log = |partition| world.kafka.log(partition);
                let has_news = asked.iter().any(|&(p, c)| log(p).stable_end() > c.offset);
                let is_enough = has_news && has_min_bytes(asked, world);
                // Requests that time out empty, only to be sent again, are skipped.
                let ends_us = next_beat(*arrives_us, self.wait_us, now_us);
                (is_enough || ((has_news || self.is_outdated) && world.reached(ends_us))).then(
                    || {
                        let most_bytes = world.settings.fetch_max_bytes;
                        let answer = |&(p, cursor)| read(p, cursor, world.kafka.log(p), most_bytes);
                        State::Answered {
                            parts: asked.iter().filter_map(answer).collect(),
                            arrives_us: world.arrival_us(),
                        }
                    },
                )
            }
            State::Answered { arrives_us, parts } => {
                world.reached(*arrives_us).then_some(())?;
                for part in parts.drain(..) {
                    let cursor = self.cursors.get_mut(&part.partition);
                    if let Some(cursor) = cursor.filter(|cursor| cursor.version == part.version) {
                        cursor.offset = part.position;
                        self.queue.push_back(part);
                        world.time.wake_at(now_us);
                    }
                }
                self.is_woken = true;
                Some(State::Idle { since_us: now_us })
            }
        }
    }

    fn ask(&mut self, world: &mut World, idle_since_us: u64) -> Option<State> {
        if self.queue.len() >= MOST_QUEUED {
            return None;
        }
        let is_woken = std::mem::take(&mut self.is_woken);
        self.cursors.values().find(|cursor| !cursor.is_paused)?;
        if !is_woken && !world.reached(next_beat(idle_since_us, IDLE_US, world.now_us())) {
            return None;
        }
        self.is_outdated = false;
        let active = self.cursors.iter().filter(|(_, cursor)| !cursor.is_paused);
        Some(State::Asking {
            arrives_us: world.arrival_us(),
            asked: active
                .map(|(&partition, &cursor)| (partition, cursor))
                .collect(),
        })
    }
}

fn has_min_bytes(asked: &[(Partition, Cursor)], world: &World) -> bool {
    let records = asked
        .iter()
        .flat_map(|&(p, c)| world.kafka.log(p).read(c.offset));
    let mut totals = records.scan(0, |total, record| {
        *total += record.message.encoded().len();
        Some(*total)
    });
    // One byte is met by a transaction's marker too.
    let min_bytes = world.settings.fetch_min_bytes;
    min_bytes == 1 || totals.any(|total| total >= min_bytes)
}

fn read(partition: Partition, cursor: Cursor, log: &Log, most_bytes: usize) -> Option<Fetched> {
    let mut position = log.stable_end();
    let most_records = usize::try_from(position - cursor.offset)
        .ok()
        .filter(|&n| n > 0)?;
    let mut records = Records::default();
    for record in log.read(cursor.offset) {
        if records.size_bytes() >= most_bytes {
            position = record.offset;
            break;
        }
        let encoded = record.message.encoded();
        if records.len() == 0 {
            // Room for more of its kind.
            let count = most_records.min(most_bytes.div_ceil(encoded.len()));
            records = Records::with_capacity(count, count * encoded.len());
        }
        records.push(record.offset, record.timestamp_ms, encoded);
    }
    Some(Fetched {
        partition,
        records,
        asked: cursor.offset,
        position,
        low: log.start,
        high: log.end,
        version: cursor.version,
    })
}
