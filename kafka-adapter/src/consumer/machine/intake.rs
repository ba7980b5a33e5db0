//! Records coming in from Kafka: their deadlines, gaps between them, and back-pressure.

use std::sync::Arc;

use super::lane::{Lane, LaneId, Reader, Source};
use super::rules::micros;
use super::shares::GRACE_US;
use super::{Action, Fetch, Machine, Now, Partition, Reading, RouteRules, Watermarks};
use crate::consumer::record::Tenure;
use crate::consumer::{Event, TopicPartition};

impl Machine {
    /// The group gave this member a partition, which is fetched from `committed` on.
    pub fn handle_assigned(&mut self, partition: Partition, committed: Option<i64>, now: Now) {
        if self.shutting_down || self.owned.contains_key(&partition) {
            return;
        }
        let Partition { route, index } = partition;
        let tenure = Tenure::new(Arc::clone(&self.rules.routes[route].topic), index);
        self.report(Event::Assigned(TopicPartition::from(&*tenure)));
        let reader = Reader {
            index,
            next_offset: committed.filter(|&offset| offset >= 0),
            last_fetched: None,
            // Until the broker says otherwise, so that the first to answer gets no head start.
            is_behind: true,
            had_bad_timestamp: false,
            start: None,
            committed: None,
            is_lost: false,
        };
        let id = self.add_lane(Lane::new(route, tenure, Source::Partition(reader)));
        self.owned.insert(partition, id);
        self.loads[route].partitions += 1;
        self.schedule(id, now);
    }

    /// Records arrived. Hand a fetch over once it [is full](Fetch::FULL_BYTES), and obey a `Pause`
    /// before the next, or the look-ahead has no bound.
    pub fn handle_fetched(
        &mut self,
        partition: Partition,
        mut fetch: Fetch,
        log: Watermarks,
        now: Now,
    ) {
        let Some(id) = self.reading(partition) else {
            return;
        };
        let last_fetched = self.reader(id).last_fetched;
        // librdkafka pauses around a rebalance, and then repeats a record that it was handing over.
        if fetch
            .entries
            .first()
            .map(|entry| (entry.offset, entry.timestamp_ms))
            == last_fetched
        {
            fetch.entries.drain(..fetch.entries.len().min(1));
        }
        let (Some(&first), Some(&last)) = (fetch.entries.first(), fetch.entries.last()) else {
            return;
        };
        self.check_continuity(id, first.offset, log);
        if last_fetched.is_none() {
            self.pin_start(id, first.offset, now);
        }

        let rules = &self.rules.routes[partition.route];
        let lane = self.lanes.get_mut(&id).expect("an owned lane exists");
        let reader = lane.reader_mut().expect("an owned lane reads");
        let bad_timestamp = set_deadlines(&mut fetch, reader, rules, now);
        let next_offset = last.offset.saturating_add(1);
        // A fresh record with more behind it is traffic or an open transaction, not a backlog.
        let due_us = last
            .timestamp_us()
            .unwrap_or(0)
            .saturating_add(micros(rules.delay));
        reader.is_behind = log.high > next_offset && due_us.saturating_add(GRACE_US) <= now.wall_us;
        reader.next_offset = Some(next_offset);
        reader.last_fetched = Some((last.offset, last.timestamp_ms));
        self.loads[partition.route].bytes += fetch.memory_bytes();
        lane.backlog.push(fetch, &lane.tenure);
        if let Some(offset) = bad_timestamp {
            let partition = TopicPartition::from(&*lane.tenure);
            self.report(Event::BadTimestamp { partition, offset });
        }
        self.schedule(id, now);
        self.pause_if_full(id, partition);
    }

    /// Everything fetched so far has been handed in, and the broker described the log like this.
    /// `position` is the client's, which is past any transaction markers.
    ///
    /// Call it now and then: it is how an expiry with no record after it is noticed.
    pub fn handle_drained(
        &mut self,
        partition: Partition,
        position: Option<i64>,
        log: Watermarks,
        now: Now,
    ) {
        let Some(id) = self.reading(partition) else {
            return;
        };
        let reader = self.reader(id);
        if reader.next_offset.or(reader.start).is_none() {
            self.pin_start(id, position.unwrap_or(log.high), now);
        }
        let reader = self.reader(id);
        reader.next_offset = reader.next_offset.max(position);
        let next_offset = reader.next_offset.unwrap_or(log.low).max(log.low);
        reader.is_behind &= log.high > next_offset;
        if reader.next_offset.is_some() {
            self.check_continuity(id, next_offset, log);
            self.reader(id).next_offset = Some(next_offset);
        }
        self.schedule(id, now);
    }

    /// The partitions that are not being given up.
    pub fn readings(&self) -> Vec<Reading> {
        let readings = self.owned.iter().filter_map(|(&partition, id)| {
            let lane = &self.lanes[id];
            let reader = lane.reader().filter(|_| !lane.is_leaving)?;
            Some(Reading {
                partition,
                next_offset: reader.next_offset.or(reader.start),
                is_paused: self.loads[partition.route].paused.contains(id),
            })
        });
        readings.collect()
    }

    /// The next owner would otherwise start at the end anew, past the records that wait here.
    fn pin_start(&mut self, id: LaneId, offset: i64, now: Now) {
        if self.rules.starts_at_end {
            self.reader(id).start = Some(offset);
            self.commits.hasten(now);
        }
    }

    /// Fetches again what has room, after `freed_bytes` left a lane's backlog.
    pub(super) fn refill(&mut self, id: LaneId, route: usize, freed_bytes: usize) {
        let (pool, own) = self.look_ahead(route);
        let load = &mut self.loads[route];
        load.bytes -= freed_bytes;
        // At half, so that the fetch has time to arrive and is worth its cost.
        if load.bytes <= pool / 2 {
            while let Some(&paused) = self.loads[route].paused.first() {
                self.resume(paused);
            }
        } else if self
            .lanes
            .get(&id)
            .is_some_and(|lane| lane.backlog.bytes() <= own / 2)
        {
            self.resume(id);
        }
    }

    pub(super) fn resume(&mut self, id: LaneId) {
        let lane = &self.lanes[&id];
        if self.loads[lane.route].paused.remove(&id)
            && let Some(partition) = lane.partition()
            && let Some(offset) = lane.reader().and_then(|reader| reader.next_offset)
        {
            self.actions.push_back(Action::Resume(partition, offset));
        }
    }

    /// Half of a route's look-ahead is a pool that any of its partitions may fill, and half is
    /// split among them. Returns the pool and one partition's own part, in bytes.
    pub(super) fn look_ahead(&self, route: usize) -> (usize, usize) {
        let pool = self.rules.look_ahead_bytes / self.loads.len() / 2;
        (pool, pool / self.loads[route].partitions.max(1))
    }

    fn pause_if_full(&mut self, id: LaneId, partition: Partition) {
        let (pool, own) = self.look_ahead(partition.route);
        let load = &mut self.loads[partition.route];
        if load.bytes > pool && self.lanes[&id].backlog.bytes() > own && load.paused.insert(id) {
            self.actions.push_back(Action::Pause(partition));
        }
    }

    /// Compaction and transactions leave gaps too, but only expiry moves the start of the log.
    fn check_continuity(&mut self, id: LaneId, offset: i64, log: Watermarks) {
        let Some(expected) = self.reader(id).next_offset else {
            return;
        };
        let partition = |machine: &Self| TopicPartition::from(&*machine.lanes[&id].tenure);
        if offset < expected {
            let partition = partition(self);
            self.report(Event::Rewound { partition, offset });
        } else if offset > expected && log.low > expected {
            self.counters.expired += offset.abs_diff(expected);
            let (partition, offsets) = (partition(self), expected..offset);
            self.report(Event::Expired { partition, offsets });
        }
    }

    fn reading(&self, partition: Partition) -> Option<LaneId> {
        let id = *self.owned.get(&partition)?;
        (!self.lanes[&id].is_leaving).then_some(id)
    }

    pub(super) fn reader(&mut self, id: LaneId) -> &mut Reader {
        self.lane(id).reader_mut().expect("an owned lane reads")
    }
}

/// Returns the offset of a bad timestamp that is worth reporting.
fn set_deadlines(
    fetch: &mut Fetch,
    reader: &mut Reader,
    rules: &RouteRules,
    now: Now,
) -> Option<i64> {
    let delay_us = micros(rules.delay);
    if delay_us == 0 {
        return None;
    }
    let latest_us = now.wall_us.saturating_add(micros(rules.max_clock_skew));
    let mut first_bad = None;
    for entry in &mut fetch.entries {
        let stamp_us = entry
            .timestamp_us()
            .filter(|&stamp_us| stamp_us <= latest_us);
        if stamp_us.is_none() && !reader.had_bad_timestamp {
            first_bad.get_or_insert(entry.offset);
        }
        reader.had_bad_timestamp = stamp_us.is_none();
        entry.due_us = stamp_us.unwrap_or(now.wall_us).saturating_add(delay_us);
    }
    first_bad
}
