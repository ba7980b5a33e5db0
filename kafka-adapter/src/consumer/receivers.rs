//! The threads that wait for records, and which of them to wake.
//!
//! One at most sleeps toward the next deadline, and the others until they are called. A wake-up
//! costs as much as a few hundred records, so nobody is woken for what another will see to.

use tourbillon::Alarm;

#[derive(Default)]
pub(super) struct Receivers {
    /// The latest to fall asleep is last. It is called first, since its caches are warm.
    sleepers: Vec<Sleeper>,
    tickets: u64,
}

struct Sleeper {
    ticket: Ticket,
    alarm: Alarm,
    /// When it looks at the machine again, on the steady clock.
    wake_us: u64,
}

/// Names one sleep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

impl Receivers {
    pub fn is_empty(&self) -> bool {
        self.sleepers.is_empty()
    }

    /// Whether one of them looks by that time. If it then leaves, it must [`call`](Self::call)
    /// the next.
    pub fn will_look_by(&self, at_us: u64) -> bool {
        self.sleepers.iter().any(|sleeper| sleeper.wake_us <= at_us)
    }

    pub fn add(&mut self, alarm: Alarm, wake_us: u64) -> Ticket {
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.sleepers.push(Sleeper {
            ticket,
            alarm,
            wake_us,
        });
        ticket
    }

    pub fn remove(&mut self, ticket: Ticket) {
        self.sleepers.retain(|sleeper| sleeper.ticket != ticket);
    }

    /// The alarm to ring, if nobody would otherwise look by that time.
    pub fn call(&mut self, by_us: u64) -> Option<Alarm> {
        if self.will_look_by(by_us) {
            return None;
        }
        let sleeper = self.sleepers.last_mut()?;
        sleeper.wake_us = 0;
        Some(sleeper.alarm.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_is_called_at_a_time_and_only_if_nobody_looks_soon_enough() {
        let mut receivers = Receivers::default();
        receivers.add(Alarm::new(), 10);
        let latest = receivers.add(Alarm::new(), u64::MAX);
        assert!(receivers.call(10).is_none());
        assert!(receivers.call(9).is_some());
        assert!(receivers.call(0).is_none());
        receivers.remove(latest);
        assert!(receivers.call(0).is_some());
    }
}
