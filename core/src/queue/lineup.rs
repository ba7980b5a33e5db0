//! The order in which records come: the wheel, and ahead of it those that were released.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering};

use super::op::Standing;
use super::record::Ticket;
use crate::{Alarm, Id, TimerKey, Wheel};

/// A `u64` that needs no padding around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed)]
pub(super) struct Word(pub u64);

/// Where a record is on its way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// On the wheel, under this key.
    Waiting(Word),
    InHand(Ticket),
    Released(Ticket),
    /// During replay: it has this deadline, and arrived in the order of its id.
    Replayed(Word),
    /// During replay: it was moved, and has this arrival number.
    ReplayedMoved(Word),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Released {
    deadline_us: u64,
    arrival: u64,
    id: Id,
    ticket: Ticket,
}

#[derive(Debug)]
pub(super) struct Lineup {
    wheel: Wheel<Id>,
    /// The wheel can only add to the back of a deadline's line. Entries here may be stale.
    released: BinaryHeap<Reverse<Released>>,
    /// The earliest deadline of a batch that is partly in. Nothing may overtake the rest of it.
    fence_us: Option<u64>,
    /// Whom to wake if there is something to do before the given time.
    watcher: Option<(Alarm, Option<u64>)>,
    next_ticket: u64,
}

impl Lineup {
    pub fn new() -> Self {
        static FIRST_TICKET: AtomicU64 = AtomicU64::new(0);
        Self {
            wheel: Wheel::new(0),
            released: BinaryHeap::new(),
            fence_us: None,
            watcher: None,
            // An odd stride that is large, so that no two queues' tickets meet in practice.
            next_ticket: FIRST_TICKET.fetch_add(0x9E37_79B9_7F4A_7C15, Ordering::Relaxed),
        }
    }

    #[inline]
    pub fn join(&mut self, id: Id, wake_us: u64) -> Stage {
        Stage::Waiting(Word(self.wheel.insert(wake_us, id).to_bits()))
    }

    pub fn rejoin(&mut self, id: Id, standing: Standing, ticket: Ticket) -> Stage {
        self.released.push(Reverse(Released {
            deadline_us: standing.deadline_us,
            arrival: standing.arrival,
            id,
            ticket,
        }));
        Stage::Released(ticket)
    }

    #[inline]
    pub fn leave(&mut self, stage: Stage) {
        if let Stage::Waiting(key) = stage {
            self.wheel.cancel(TimerKey::from_bits(key.0));
        }
    }

    /// The next id that is due. With a ticket, it counts only if the record is still released
    /// under that ticket.
    #[inline]
    pub fn pop(&mut self, now_us: u64) -> Option<(Id, Option<Ticket>)> {
        let now_us = match self.fence_us {
            Some(fence_us) => now_us.min(fence_us.checked_sub(1)?),
            None => now_us,
        };
        let released = self.released.peek().map(|first| first.0);
        let Some(released) = released.filter(|first| first.deadline_us <= now_us) else {
            return self.wheel.pop(now_us).map(|(_, id)| (id, None));
        };
        // It has been at the front of its deadline's line before, so only earlier deadlines beat it.
        let before_us = released.deadline_us.checked_sub(1);
        if let Some((_, id)) = before_us.and_then(|before_us| self.wheel.pop(before_us)) {
            return Some((id, None));
        }
        self.released.pop();
        if self.released.is_empty() {
            self.released.shrink_to(64);
        }
        Some((released.id, Some(released.ticket)))
    }

    #[inline]
    pub fn upcoming(&self, n: usize) -> Option<Id> {
        self.wheel.upcoming(n).copied()
    }

    #[inline]
    pub fn issue_ticket(&mut self) -> Ticket {
        self.next_ticket = self.next_ticket.wrapping_add(1);
        Ticket(self.next_ticket)
    }

    pub fn next_wake(&self) -> Option<u64> {
        let released_us = self.released.peek().map(|first| first.0.deadline_us);
        self.wheel.next_wake().into_iter().chain(released_us).min()
    }

    pub fn set_fence(&mut self, fence_us: Option<u64>) {
        self.fence_us = fence_us;
    }

    pub fn watch(&mut self, alarm: &Alarm) -> Option<u64> {
        let wake_us = self.wake_before_fence();
        self.watcher = Some((alarm.clone(), wake_us));
        wake_us
    }

    /// The watcher, if it would now sleep too long. It is rung after the index is unlocked.
    #[inline]
    pub fn watcher_to_wake(&mut self) -> Option<Alarm> {
        let planned_us = self.watcher.as_ref()?.1;
        let wake_us = self.wake_before_fence()?;
        let is_late = |_: &mut _| planned_us.is_none_or(|planned_us| wake_us < planned_us);
        self.watcher.take_if(is_late).map(|(alarm, _)| alarm)
    }

    fn wake_before_fence(&self) -> Option<u64> {
        let is_open = |&wake_us: &u64| self.fence_us.is_none_or(|fence_us| wake_us < fence_us);
        self.next_wake().filter(is_open)
    }
}
