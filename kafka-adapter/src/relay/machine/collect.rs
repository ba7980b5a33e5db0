//! Moves due records from the caches to their destinations' lanes.

use tourbillon::Record;

use super::arrival::objection;
use super::destination::Parcel;
use super::destinations::Destinations;
use super::partition::Partition;
use super::{Action, Machine, Rules};
use crate::Result;
use crate::relay::format::{COPIES_TURN_US, Entry, Task};

/// Collecting reads each record whole, so it stops at this much from one cache, in steps.
const MOST_BYTES: usize = 16 << 20;
const STEP_RECORDS: usize = 64;

impl Machine {
    /// How many records may be collected. This is what keeps a backlog in its cache rather than in
    /// memory.
    pub(super) fn collection_quota(&self) -> usize {
        let steady_us = self.time.steady_us;
        let flowing = self.destinations.flowing(steady_us);
        let held = self
            .partitions()
            .map(|(_, run)| run.barrier.passing(steady_us));
        let vacant = self.rules.max_batch_records.saturating_sub(flowing);
        self.to_collect.max(vacant).saturating_sub(held.sum())
    }

    /// Collects what is due, as far as the next round and the lanes have use for it.
    pub(super) fn collect(&mut self) -> Result<()> {
        let now_us = self.time.wall_us;
        let is_due = |partition: &Partition| {
            let wake_us = partition.cache.next_wake();
            wake_us.is_some_and(|wake_us| wake_us <= now_us)
        };
        let mut due = Vec::new();
        let mut troubles = Vec::new();
        for (&number, slot) in &mut self.slots {
            if let Some(partition) = slot.running_mut().filter(|running| running.is_claimed) {
                partition.is_drained = !is_due(partition);
                if let Err(trouble) =
                    release(number, partition, &mut self.destinations, &self.rules)
                {
                    troubles.push((number, trouble));
                } else if !partition.is_drained {
                    due.push(number);
                }
            }
        }
        for (number, trouble) in troubles {
            self.guard::<()>(number, Err(trouble))?;
        }
        let share = self.collection_quota().div_ceil(due.len().max(1));
        self.to_collect = 0;
        for number in due {
            let collected = self.collect_from(number, share);
            self.guard(number, collected)?;
        }
        let steady_us = self.time.steady_us;
        for slot in self.slots.values_mut() {
            if slot
                .running_mut()
                .is_some_and(|run| run.barrier.ask(steady_us))
            {
                self.actions.push_back(Action::FindInputEnd(slot.tenure));
            }
        }
        Ok(())
    }

    fn collect_from(&mut self, number: i32, most: usize) -> Result<()> {
        let slot = self.slots.get_mut(&number);
        let Some(partition) = slot.and_then(|slot| slot.running_mut()) else {
            return Ok(());
        };
        // The leases are dropped, and the records stay in hand until they are cancelled by id.
        let mut leases = Vec::new();
        let now_us = self.time.wall_us;
        let cache = &partition.cache;
        // Copies of cancels need no quota, which a backlog would leave them none of.
        if cache.next_wake() == Some(COPIES_TURN_US) {
            cache.pop_many(COPIES_TURN_US, self.rules.max_batch_records, &mut leases)?;
        }
        let (mut left, mut bytes) = (most, 0);
        partition.is_drained = false;
        while left > 0 && bytes < MOST_BYTES && !partition.is_drained {
            let (start, step) = (leases.len(), left.min(STEP_RECORDS));
            cache.pop_many(now_us, step, &mut leases)?;
            partition.is_drained = leases.len() - start < step;
            left -= step;
            bytes += (leases[start..].iter().map(|lease| lease.payload().len())).sum::<usize>();
        }
        for lease in &leases {
            let entry = Entry::decode(lease.payload())?;
            match entry.id() {
                Some(_) => partition.barrier.hold(entry.deadline_us, lease.id()),
                None => route(number, lease, &entry, &mut self.destinations, &self.rules),
            }
        }
        Ok(())
    }
}

/// Routes the records that no longer wait for input, unless that input removed them.
fn release(
    number: i32,
    partition: &mut Partition,
    destinations: &mut Destinations,
    rules: &Rules,
) -> Result<()> {
    for id in partition.barrier.release(partition.offset_after(0)) {
        if let Some(record) = partition.cache.get(id)? {
            let entry = Entry::decode(record.payload())?;
            route(number, &record, &entry, destinations, rules);
        }
    }
    Ok(())
}

fn route(
    partition: i32,
    record: &Record,
    entry: &Entry<'_>,
    destinations: &mut Destinations,
    rules: &Rules,
) {
    let parcel = Parcel {
        deadline_us: entry.deadline_us,
        partition,
        id: record.id(),
        rejection: None,
    };
    // The allowed topics may have changed since the record was accepted.
    let objection = match entry.task {
        Task::Deliver { topic, .. } => objection(topic, rules),
        Task::Reject { .. } | Task::CopyCancel { .. } => None,
    };
    match objection {
        Some(cause) => destinations.reject(parcel.reject(cause, false)),
        None => destinations.get(rules.topic_for(entry.task)).push(parcel),
    }
}
