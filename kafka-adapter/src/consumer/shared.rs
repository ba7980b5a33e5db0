//! The machine behind its lock, and the waking of the threads around it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::error::KafkaError;
use tourbillon::{Alarm, Clock};

use super::machine::{Action, Handout, Leftovers, Machine, Now, Rules, Shape};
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
    /// Held by the one receiver that sleeps toward the next deadline. The others wait for it.
    lookout: Mutex<()>,
    receiver_alarm: Alarm,
    life: Mutex<Life>,
    life_changed: Condvar,
}

struct Core {
    machine: Machine,
    /// When the driver will next ask for actions by itself, on the steady clock.
    driver_wake_us: u64,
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

/// A handout that goes back to the machine when it is dropped.
pub(super) struct InHand {
    shared: Arc<Shared>,
    handout: Option<Handout>,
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
            }),
            clock,
            started: Instant::now(),
            lookout: Mutex::new(()),
            receiver_alarm: Alarm::new(),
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

    /// Calls the machine, and wakes the driver if that brought its work forward.
    pub fn with<T>(&self, call: impl FnOnce(&mut Machine, Now) -> T) -> T {
        let mut core = self.core.lock();
        // Read under the lock, so that the machine never sees the steady clock go back.
        let now = self.now();
        let result = call(&mut core.machine, now);
        let wait_us = core.machine.next_action_in_us(now);
        if wait_us
            .is_some_and(|wait_us| now.steady_us.saturating_add(wait_us) < core.driver_wake_us)
        {
            core.driver_wake_us = 0;
            drop(core);
            self.driver_alarm.ring();
        }
        result
    }

    /// As [`with`](Self::with), for a call that may bring a handout forward.
    pub fn update(&self, call: impl FnOnce(&mut Machine, Now)) {
        self.with(call);
        self.receiver_alarm.ring();
    }

    /// The driver's next action, or how long it may sleep, up to `longest`. Nobody wakes it for
    /// work that is due after that, which spares a receiver the system call.
    pub fn next_action(&self, longest: Duration) -> Result<Action, Duration> {
        let mut core = self.core.lock();
        let now = self.now();
        core.driver_wake_us = 0;
        core.machine.poll_action(now).ok_or_else(|| {
            let wait_us = core.machine.next_action_in_us(now).unwrap_or(u64::MAX);
            let wait_us = wait_us.min(longest.as_micros() as u64);
            core.driver_wake_us = now.steady_us.saturating_add(wait_us);
            Duration::from_micros(wait_us)
        })
    }

    /// Waits for records. The caller sleeps toward their deadline itself, which saves a wake-up.
    pub fn receive(
        self: &Arc<Self>,
        shape: Shape,
        until: Option<Instant>,
    ) -> Result<InHand, Nothing> {
        let mut lookout = None;
        loop {
            let wait = match self.try_receive(shape)? {
                Ok(in_hand) => return Ok(in_hand),
                Err(wait) => wait.min(self.max_wait),
            };
            let left = until.map(|until| until.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return Err(Nothing::TimedOut);
            }
            if lookout.is_some() {
                self.receiver_alarm
                    .wait(left.map_or(wait, |left| left.min(wait)));
            } else {
                lookout = match until {
                    Some(until) => self.lookout.try_lock_until(until),
                    None => Some(self.lookout.lock()),
                };
            }
        }
    }

    fn try_receive(self: &Arc<Self>, shape: Shape) -> Result<Result<InHand, Duration>, Nothing> {
        self.with(|machine, now| {
            if machine.is_shutting_down() {
                return Err(Nothing::ShuttingDown);
            }
            Ok(match machine.poll_handout(shape, now) {
                Some(handout) => Ok(InHand {
                    shared: Arc::clone(self),
                    handout: Some(handout),
                }),
                None => Err(machine
                    .next_handout_in_us(now)
                    .map_or(Duration::MAX, Duration::from_micros)),
            })
        })
    }

    pub fn shut_down(&self) {
        let deadline = Instant::now() + self.rules.shutdown_timeout;
        self.change_life(|life| life.deadline = life.deadline.or(Some(deadline)));
        self.update(Machine::handle_shutdown);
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

impl std::ops::Deref for InHand {
    type Target = Handout;

    fn deref(&self) -> &Handout {
        self.handout.as_ref().expect("taken only on drop")
    }
}

impl std::ops::DerefMut for InHand {
    fn deref_mut(&mut self) -> &mut Handout {
        self.handout.as_mut().expect("taken only on drop")
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        if let Some(handout) = self.handout.take() {
            self.shared
                .update(|machine, now| machine.handle_done(handout, now));
        }
    }
}
