//! Moving records into their lanes when they fall due, and out again if the clock steps back.

use tourbillon::{Lease, Queue};

use super::Outbox;
use super::backlog::Due;
use super::lane::Lane;
use crate::Result;
use crate::producer::envelope::Label;

/// Records taken from the queue under one lock.
const POP_RECORDS: usize = 1024;

impl Outbox {
    /// Moves the due records to their lanes. Returns whether it got them all: the queue holds
    /// them back while another thread's batch is partly in.
    pub(in crate::producer) fn take_due(&mut self, queue: &Queue, now_us: u64) -> Result<bool> {
        let mut leases = Vec::new();
        // The count keeps writers from holding this loop for ever.
        for _ in 0..=queue.len() / POP_RECORDS {
            queue.pop_many(now_us, POP_RECORDS, &mut leases)?;
            leases.iter().try_for_each(|lease| self.take(lease))?;
            if leases.len() < POP_RECORDS {
                break;
            }
            leases.clear();
        }
        self.readmit_until(now_us);
        Ok(queue.next_wake().is_none_or(|wake_us| wake_us > now_us))
    }

    /// Takes `first` and its like out of a lane, where they would hold up records that are due.
    pub(super) fn hold_back(&mut self, lane: usize, first: Due, now_us: u64) {
        let mut hold = |due: Due| _ = self.premature.insert((due.since_us, due.id), lane);
        hold(first);
        self.lanes[lane].backlog.remove_premature(now_us, hold);
    }

    fn readmit_until(&mut self, until_us: u64) {
        while let Some(first) = self.premature.first_entry()
            && first.key().0 <= until_us
        {
            let ((since_us, id), lane) = first.remove_entry();
            let is_timed = true;
            self.add_to_lane(
                lane,
                Due {
                    id,
                    since_us,
                    is_timed,
                },
            );
        }
    }

    fn take(&mut self, lease: &Lease) -> Result<()> {
        let Label { topic, due_us, .. } = Label::read(lease)?;
        let lane = self.lane_of_topic.get(topic).copied().unwrap_or_else(|| {
            self.lane_of_topic
                .insert(topic.to_owned(), self.lanes.len());
            self.lanes.push(Lane::new(self.limits.max_in_flight_bytes));
            self.lanes.len() - 1
        });
        let (id, deadline_us) = (lease.id(), lease.deadline_us());
        self.readmit_until(deadline_us);
        let is_timed = deadline_us > 0;
        let since_us = if is_timed { deadline_us } else { due_us };
        self.add_to_lane(
            lane,
            Due {
                id,
                since_us,
                is_timed,
            },
        );
        Ok(())
    }

    fn add_to_lane(&mut self, index: usize, due: Due) {
        let lane = &mut self.lanes[index];
        if lane.is_idle() {
            lane.held_by = None;
            self.busy.push_back(index);
        }
        lane.backlog.push(due);
        self.latest_due_us = self.latest_due_us.max(due.since_us);
    }
}
