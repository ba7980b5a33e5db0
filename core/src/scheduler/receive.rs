//! Waiting for records.
//!
//! A receiver sleeps on the deadline itself, because a hand-off between threads would cost a second
//! wake-up. Of several receivers one keeps the watch and the rest queue for it, so that a deadline
//! wakes one thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Delivery, Scheduler, Shared, Wait};
use crate::{Error, Result};

/// Receiving. Any number of threads may do so, and each record goes to one of them.
impl Scheduler {
    /// Waits for the next record.
    ///
    /// # Errors
    /// As [`try_recv`](Self::try_recv). [`Error::Closed`] ends the wait when the scheduler closes.
    pub fn recv(&self) -> Result<Delivery> {
        self.recv_timeout(Duration::MAX)?.ok_or(Error::Closed)
    }

    /// Waits for the next record, for `timeout` at most.
    ///
    /// # Errors
    /// As [`recv`](Self::recv).
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Option<Delivery>> {
        self.shared().wait_for(timeout, || self.try_recv())
    }

    /// Takes the next record if it is due.
    ///
    /// # Errors
    /// If the scheduler is closed or its log has failed. Also if the record is
    /// [damaged](Error::is_damage): it is then set aside, and the next call goes on.
    #[inline]
    pub fn try_recv(&self) -> Result<Option<Delivery>> {
        let shared = self.shared();
        let now_us = shared.now_us_if_open()?;
        Ok(shared.queue.pop(now_us)?.map(|lease| {
            let delivery = Delivery::new(shared, lease, now_us);
            shared.lag.lock().record(delivery.lag());
            delivery
        }))
    }

    /// Waits for a record, for `timeout` at most, and then takes up to `max` that are due, in order.
    /// It never holds a record back to fill the batch.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # let scheduler = tourbillon::Scheduler::in_memory()?;
    /// # scheduler.schedule_after(Duration::ZERO, b"payload")?;
    /// let deliveries = scheduler.recv_batch(1_000, Duration::from_secs(1))?;
    /// for delivery in &deliveries {
    ///     println!("{}", delivery.payload().escape_ascii());
    /// }
    /// tourbillon::Delivery::ack_all(deliveries)?;
    /// # assert!(scheduler.is_empty());
    /// # Ok::<(), tourbillon::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`recv`](Self::recv).
    pub fn recv_batch(&self, max: usize, timeout: Duration) -> Result<Vec<Delivery>> {
        let shared = self.shared();
        let timeout = if max == 0 { Duration::ZERO } else { timeout };
        let batch = shared.wait_for(timeout, || take_batch(shared, max))?;
        Ok(batch.unwrap_or_default())
    }
}

pub(super) fn take_batch(shared: &Arc<Shared>, max: usize) -> Result<Option<Vec<Delivery>>> {
    let (now_us, mut leases) = (shared.now_us_if_open()?, Vec::new());
    shared.queue.pop_many(now_us, max, &mut leases)?;
    if leases.is_empty() {
        return Ok(None);
    }
    let deliver = |lease| Delivery::new(shared, lease, now_us);
    let deliveries: Vec<_> = leases.into_iter().map(deliver).collect();
    let mut lag = shared.lag.lock();
    deliveries
        .iter()
        .for_each(|delivery| lag.record(delivery.lag()));
    Ok(Some(deliveries))
}

impl Shared {
    /// Calls `take` whenever something may be due, until it yields or `timeout` has passed.
    #[inline]
    pub(super) fn wait_for<T>(
        &self,
        timeout: Duration,
        mut take: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let taken = take()?;
        if taken.is_some() || timeout.is_zero() {
            return Ok(taken);
        }
        let end = Instant::now().checked_add(timeout);
        let watch = match end {
            Some(end) => self.watch.try_lock_until(end),
            None => Some(self.watch.lock()),
        };
        let Some(_watch) = watch else {
            return take();
        };
        loop {
            let left = end.map_or(Duration::MAX, |end| {
                end.saturating_duration_since(Instant::now())
            });
            self.sleep(left);
            let taken = take()?;
            if taken.is_some() || left.is_zero() {
                return Ok(taken);
            }
        }
    }

    /// Sleeps until the queue's next wake, something earlier, a close, or `longest` has passed.
    fn sleep(&self, longest: Duration) {
        if self.is_closed() {
            return;
        }
        let wake_us = self.queue.watch(&self.alarm);
        let until_wake = wake_us.map_or(Duration::MAX, |wake_us| self.clock.sleep_until(wake_us));
        let pause = until_wake.min(self.max_wait).min(longest);
        match self.wait {
            Wait::Sleep => self.alarm.wait(pause),
            Wait::Spin => self.alarm.spin(pause),
        };
    }
}
