//! The machine behind its lock, and the waking of the threads around it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rdkafka::error::KafkaError;
use tourbillon::{Alarm, Clock};

use super::in_hand::InHand;
use super::machine::{Action, Leftovers, Machine, Now, Rules, Shape, micros};
use super::receivers::Receivers;
use crate::{Error, Result};

/// Leaving only spares the group a session timeout, so a dead broker is not waited for.
const LONGEST_LEAVE: Duration = Duration::from_secs(2);

pub(super) struct Shared {
    pub rules: Rules,
    pub max_wait: Duration,
    pub driver_alarm: Alarm,
    core: Mutex<Core>,
    clock: Clock,
    started: Instant,
    life: Mutex<Life>,
    life_changed: Condvar,
}

struct Core {
    machine: Machine,
    /// When the driver will next ask for actions by itself, on the steady clock.
    driver_wake_us: u64,
    receivers: Receivers,
}

#[derive(Default)]
struct Life {
    /// Set when the shutdown starts.
    deadline: Option<Instant>,
    fatal: Option<(&'static str, KafkaError)>,
    /// Set when the machine has closed.
    leftovers: Option<Leftovers>,
    has_left: bool,
}

/// Whether a change to the machine may have left something for a receiver that sleeps.
enum Receiver {
    IsWanted,
    HasLooked,
}

/// Why a receiver got no records.
pub(super) enum Nothing {
    TimedOut,
    ShuttingDown,
}

impl Shared {
    pub fn new(rules: Rules, max_wait: Duration) -> Self {
        let clock = Clock::system();
        let now = Now {
            wall_us: clock.now_us(),
            steady_us: 0,
        };
        let machine = Machine::new(rules.clone(), fastrand::u64(..), now);
        Self {
            rules,
            max_wait,
            driver_alarm: Alarm::new(),
            core: Mutex::new(Core {
                machine,
                driver_wake_us: 0,
                receivers: Receivers::default(),
            }),
            clock,
            started: Instant::now(),
            life: Mutex::default(),
            life_changed: Condvar::new(),
        }
    }

    pub fn route_of(&self, topic: &str) -> Option<usize> {
        self.rules
            .routes
            .iter()
            .position(|route| &*route.topic == topic)
    }

    /// Calls the machine, and wakes whoever that has brought work forward for.
    pub fn with<T>(&self, call: impl FnOnce(&mut Machine, Now) -> T) -> T {
        let (mut core, now) = self.lock();
        let result = call(&mut core.machine, now);
        self.unlock(core, now, Receiver::IsWanted);
        result
    }

    /// The driver's next action, or how long it may sleep, up to `longest`. Nobody wakes it for
    /// work that is due after that, which spares a receiver the system call.
    pub fn next_action(&self, longest: Duration) -> Result<Action, Duration> {
        let (mut core, now) = self.lock();
        core.driver_wake_us = 0;
        let action = core.machine.poll_action(now).ok_or_else(|| {
            let wait_us = core.machine.next_action_in_us(now).unwrap_or(u64::MAX);
            let wait_us = wait_us.min(longest.as_micros() as u64);
            core.driver_wake_us = now.steady_us.saturating_add(wait_us);
            Duration::from_micros(wait_us)
        });
        self.unlock(core, now, Receiver::IsWanted);
        action
    }

    /// Waits for records. The caller sleeps toward their deadline itself, which saves a wake-up.
    pub fn receive(
        self: &Arc<Self>,
        shape: Shape,
        until: Option<Instant>,
    ) -> Result<InHand, Nothing> {
        let mut ticket = None;
        loop {
            let (mut core, now) = self.lock();
            ticket.inspect(|&ticket| core.receivers.remove(ticket));
            let left = || {
                until.map_or(Duration::MAX, |at| {
                    at.saturating_duration_since(Instant::now())
                })
            };
            let outcome = if core.machine.is_shutting_down() {
                Err(Nothing::ShuttingDown)
            } else if let Some(handout) = core.machine.poll_handout(shape, now) {
                Ok(InHand::new(Arc::clone(self), handout))
            } else if left().is_zero() {
                Err(Nothing::TimedOut)
            } else {
                let (alarm, wait) = (Alarm::new(), self.sleep_for(&core, now).min(left()));
                let wake_us = now.steady_us.saturating_add(micros(wait));
                ticket = Some(core.receivers.add(alarm.clone(), wake_us));
                self.unlock(core, now, Receiver::HasLooked);
                alarm.wait(wait);
                continue;
            };
            self.unlock(core, now, Receiver::IsWanted);
            return outcome;
        }
    }

    /// How long a receiver that has found nothing may sleep.
    fn sleep_for(&self, core: &Core, now: Now) -> Duration {
        let wait_us = core.machine.next_handout_in_us(now).unwrap_or(u64::MAX);
        let wait_us = wait_us.min(micros(self.max_wait));
        match core.receivers.will_look_by(now.steady_us + wait_us) {
            true => Duration::MAX,
            false => Duration::from_micros(wait_us),
        }
    }

    /// The time is read under the lock, so that the machine never sees the steady clock go back.
    fn lock(&self) -> (MutexGuard<'_, Core>, Now) {
        (self.core.lock(), self.now())
    }

    /// Rings only after the lock is free, since whoever wakes needs it.
    fn unlock(&self, mut core: MutexGuard<'_, Core>, now: Now, receiver: Receiver) {
        let wait_us = core.machine.next_action_in_us(now);
        let wakes_driver = wait_us
            .is_some_and(|wait_us| now.steady_us.saturating_add(wait_us) < core.driver_wake_us);
        if wakes_driver {
            core.driver_wake_us = 0;
        }
        let receiver_alarm = match receiver {
            Receiver::IsWanted => self.call_receiver(&mut core, now),
            Receiver::HasLooked => None,
        };
        drop(core);
        if wakes_driver {
            self.driver_alarm.ring();
        }
        receiver_alarm.inspect(Alarm::ring);
    }

    /// At a shutdown each receiver that leaves calls the next.
    fn call_receiver(&self, core: &mut Core, now: Now) -> Option<Alarm> {
        if core.receivers.is_empty() {
            return None;
        }
        let wait_us = match core.machine.is_shutting_down() || core.machine.may_hand_out(now) {
            true => 0,
            false => core.machine.next_handout_in_us(now)?,
        };
        core.receivers
            .call(now.steady_us + wait_us.min(micros(self.max_wait)))
    }

    pub fn shut_down(&self) {
        let deadline = Instant::now() + self.rules.shutdown_timeout;
        self.change_life(|life| life.deadline = life.deadline.or(Some(deadline)));
        self.with(Machine::handle_shutdown);
    }

    /// Shuts down because the client cannot go on.
    pub fn fail(&self, action: &'static str, cause: KafkaError) {
        self.life.lock().fatal.get_or_insert((action, cause));
        self.shut_down();
    }

    pub fn fatal_error(&self) -> Result<()> {
        match self.life.lock().fatal.clone() {
            Some((action, cause)) => Err(Error::kafka(action, cause)),
            None => Ok(()),
        }
    }

    pub fn note_closed(&self, leftovers: Leftovers) {
        self.change_life(|life| life.leftovers = Some(leftovers));
    }

    pub fn note_left(&self) {
        self.change_life(|life| life.has_left = true);
    }

    /// Waits for a shutdown to start, and then to end, which it gives up on at the timeout.
    pub fn wait_closed(&self) -> Result<()> {
        let mut life = self.life.lock();
        let deadline = loop {
            match life.deadline {
                Some(deadline) => break deadline,
                None => self.life_changed.wait(&mut life),
            }
        };
        let is_open = |life: &mut Life| life.leftovers.is_none() && !life.has_left;
        self.life_changed
            .wait_while_until(&mut life, is_open, deadline);
        let deadline = deadline.min(Instant::now() + LONGEST_LEAVE);
        self.life_changed
            .wait_while_until(&mut life, |life| !life.has_left, deadline);
        // Whoever waits next has no reason to wait again.
        life.deadline = Some(Instant::now());
        let leftovers = life.leftovers;
        drop(life);
        self.fatal_error()?;
        Err(Error::Uncommitted(match leftovers {
            None => "a hook or the disk outlasted the shutdown timeout",
            Some(left) if left.uncommitted > 0 => "Kafka did not accept the last commit in time",
            Some(left) if left.unfinished > 0 => {
                "a handler or a write of a failed record outlasted the shutdown timeout"
            }
            Some(_) => return Ok(()),
        }))
    }

    fn change_life(&self, change: impl FnOnce(&mut Life)) {
        change(&mut self.life.lock());
        self.life_changed.notify_all();
    }

    fn now(&self) -> Now {
        Now {
            wall_us: self.clock.now_us(),
            steady_us: self.started.elapsed().as_micros() as u64,
        }
    }
}
