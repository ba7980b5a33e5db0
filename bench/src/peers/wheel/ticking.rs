//! The other timing wheels, which round deadlines up to a tick and keep no order within it.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use hierarchical_hash_wheel_timer::wheels::Skip;
use hierarchical_hash_wheel_timer::wheels::quad_wheel::QuadWheelWithOverflow;
use tokio::runtime::{Builder, Runtime};
use tokio_util::time::{DelayQueue, delay_queue};

use super::exact::Tombstones;
use super::race::Timers;

/// `hierarchical_hash_wheel_timer`, which calls its tick a millisecond whatever it is.
///
/// This is its plain wheel. Its cancellable one adds an `Rc` and a hash map entry to each timer.
pub struct Hashed<const TICK_US: u64> {
    wheel: QuadWheelWithOverflow<u64>,
    tick: u64,
    cancelled: Tombstones,
}

impl<const TICK_US: u64> Hashed<TICK_US> {
    fn idle_ticks(&self) -> Option<u64> {
        match self.wheel.can_skip() {
            Skip::Empty => None,
            Skip::None => Some(0),
            Skip::Millis(ticks) => Some(ticks.into()),
        }
    }
}

impl<const TICK_US: u64> Timers for Hashed<TICK_US> {
    type Key = u64;

    fn new(_capacity: usize, _longest_us: u64) -> Result<Self> {
        Ok(Self {
            wheel: QuadWheelWithOverflow::default(),
            tick: 0,
            cancelled: Tombstones::default(),
        })
    }

    #[inline]
    fn insert(&mut self, deadline_us: u64, id: u64) -> u64 {
        let delay = Duration::from_millis(deadline_us.div_ceil(TICK_US) - self.tick);
        // It refuses only a timer that is already due, and the race would notice the loss.
        let _ = self.wheel.insert_with_delay(id, delay);
        id
    }

    #[inline]
    fn cancel(&mut self, id: u64) {
        self.cancelled.add(id);
    }

    #[inline]
    fn next_wake_us(&mut self) -> Option<u64> {
        Some((self.tick + self.idle_ticks()? + 1) * TICK_US)
    }

    #[inline]
    fn poll(&mut self, now_us: u64, mut fire: impl FnMut(u64)) {
        while let Some(idle) = self.idle_ticks()
            && self.tick + idle < now_us / TICK_US
        {
            if idle > 0 {
                self.wheel.skip(idle as u32);
            }
            self.tick += idle + 1;
            let due = self.wheel.tick().into_iter();
            due.filter(|&id| !self.cancelled.has(id))
                .for_each(&mut fire);
        }
    }
}

/// tokio-util's `DelayQueue` on a paused clock. Moving that clock is slow, so it moves only once.
pub struct Tokio {
    queue: DelayQueue<u64>,
    runtime: Runtime,
    origin: tokio::time::Instant,
    end_us: u64,
}

impl Timers for Tokio {
    type Key = delay_queue::Key;

    fn new(capacity: usize, longest_us: u64) -> Result<Self> {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build()?;
        let (queue, origin) = runtime.block_on(async {
            // Only the insert of a new first timer needs the runtime. This is the last such.
            let mut queue = DelayQueue::with_capacity(capacity + 1);
            queue.insert(u64::MAX, Duration::ZERO);
            (queue, tokio::time::Instant::now())
        });
        Ok(Self {
            queue,
            runtime,
            origin,
            end_us: longest_us + 1_000,
        })
    }

    fn insert(&mut self, deadline_us: u64, id: u64) -> Self::Key {
        let deadline = self.origin + Duration::from_micros(deadline_us);
        self.queue.insert_at(id, deadline)
    }

    fn cancel(&mut self, key: Self::Key) {
        self.queue.remove(&key);
    }

    fn next_wake_us(&mut self) -> Option<u64> {
        (!self.queue.is_empty()).then_some(self.end_us)
    }

    fn poll(&mut self, now_us: u64, mut fire: impl FnMut(u64)) {
        self.runtime.block_on(tokio::task::unconstrained(async {
            tokio::time::advance(Duration::from_micros(now_us)).await;
            while let Some(timer) = self.queue.next().await {
                match timer.into_inner() {
                    u64::MAX => {}
                    id => fire(id),
                }
            }
        }));
    }
}

pub struct Slab {
    wheel: slab_wheel::TimingWheel<u64, slab_wheel::Millis>,
    origin: Instant,
    due: Vec<(slab_wheel::Key, u64)>,
}

impl Timers for Slab {
    type Key = slab_wheel::Key;

    fn new(_capacity: usize, _longest_us: u64) -> Result<Self> {
        let origin = Instant::now();
        Ok(Self {
            wheel: slab_wheel::TimingWheel::starting_at(origin),
            origin,
            due: Vec::new(),
        })
    }

    fn insert(&mut self, deadline_us: u64, id: u64) -> Self::Key {
        self.wheel.insert(after(self.origin, deadline_us), id)
    }

    fn cancel(&mut self, key: Self::Key) {
        self.wheel.remove(key);
    }

    fn next_wake_us(&mut self) -> Option<u64> {
        Some(since(self.origin, self.wheel.next_expiry()?))
    }

    fn poll(&mut self, now_us: u64, fire: impl FnMut(u64)) {
        self.wheel.advance_to(after(self.origin, now_us));
        self.wheel.drain_expired_into(&mut self.due);
        self.due.drain(..).map(|(_, id)| id).for_each(fire);
    }
}

pub struct Nexus {
    wheel: nexus_timer::Wheel<u64>,
    origin: Instant,
    next_tick_us: u64,
    due: Vec<u64>,
}

impl Timers for Nexus {
    type Key = nexus_timer::TimerHandle<u64>;

    fn new(capacity: usize, longest_us: u64) -> Result<Self> {
        let origin = Instant::now();
        let mut builder = nexus_timer::WheelBuilder::new();
        // Its default levels reach 2^24 ms.
        if longest_us / 1_000 >= 1 << 24 {
            builder = builder.num_levels(8).clk_shift(4);
        }
        Ok(Self {
            wheel: builder.unbounded(capacity).build(origin)?,
            origin,
            next_tick_us: 0,
            due: Vec::new(),
        })
    }

    fn insert(&mut self, deadline_us: u64, id: u64) -> Self::Key {
        self.wheel.schedule(after(self.origin, deadline_us), id)
    }

    fn cancel(&mut self, key: Self::Key) {
        self.wheel.cancel(key);
    }

    fn forget(&mut self, key: Self::Key) {
        self.wheel.free(key);
    }

    fn next_wake_us(&mut self) -> Option<u64> {
        // Its answer is a lower bound, which may already have passed.
        Some(since(self.origin, self.wheel.next_deadline()?).max(self.next_tick_us))
    }

    fn poll(&mut self, now_us: u64, fire: impl FnMut(u64)) {
        let now = after(self.origin, now_us);
        self.next_tick_us = (now_us + 1).next_multiple_of(1_000);
        self.wheel.poll_and_rebalance(now, &mut self.due);
        self.due.drain(..).for_each(fire);
    }
}

fn after(origin: Instant, time_us: u64) -> Instant {
    origin + Duration::from_micros(time_us)
}

fn since(origin: Instant, time: Instant) -> u64 {
    (time - origin).as_micros() as u64
}
