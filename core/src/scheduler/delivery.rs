//! A record in a receiver's hands.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use crate::queue::Setback;
use crate::{Lease, Record, Result, RetryPolicy};

/// A record that is due. It has the methods of [`Record`]: `payload`, `key`, `deadline`, `attempt`
/// and `id`.
///
/// End it with [`ack`](Self::ack), [`release`](Self::release) or a retry. One that is dropped counts
/// as a failed attempt and comes again: after 10 ms at first, then twice as late each time, up to
/// 30 s. One that a crash or a close cuts off comes again once the scheduler is reopened.
///
/// ```
/// use std::time::Duration;
/// use tourbillon::{Retry, RetryPolicy};
///
/// # fn send_email(_: &[u8]) -> Result<(), ()> { Err(()) }
/// # let scheduler = tourbillon::Scheduler::in_memory()?;
/// # scheduler.schedule_after(Duration::ZERO, b"hello")?;
/// let policy = RetryPolicy::default();
/// let delivery = scheduler.recv()?;
/// if send_email(delivery.payload()).is_ok() {
///     delivery.ack()?;
/// } else if let Retry::Exhausted(delivery) = delivery.retry(&policy)? {
///     eprintln!("giving up on record {}", delivery.id());
///     delivery.ack()?;
/// }
/// # assert_eq!(scheduler.len(), 1);
/// # Ok::<(), tourbillon::Error>(())
/// ```
#[must_use = "a delivery that is not acknowledged comes again"]
pub struct Delivery {
    lease: Lease,
    shared: Arc<Shared>,
    lag_us: u64,
    is_settled: bool,
}

/// What [`Delivery::retry`] did.
#[derive(Debug)]
#[must_use = "an exhausted delivery comes again unless it is acknowledged"]
pub enum Retry {
    /// The record comes again after this delay.
    After(Duration),
    /// That was its last attempt. It is still in hand: keep it somewhere, then acknowledge it.
    Exhausted(Delivery),
}

impl Delivery {
    #[inline]
    pub(super) fn new(shared: &Arc<Shared>, lease: Lease, now_us: u64) -> Self {
        Self {
            lag_us: now_us.saturating_sub(lease.deadline_us()),
            lease,
            shared: shared.clone(),
            is_settled: false,
        }
    }

    /// How long after its deadline it was handed out.
    #[inline]
    pub fn lag(&self) -> Duration {
        Duration::from_micros(self.lag_us)
    }

    /// Whether the record has been cancelled, replaced or rescheduled since it was handed out.
    pub fn is_superseded(&self) -> bool {
        !self.shared.queue.holds(&self.lease)
    }

    /// The lease, for [acknowledging in a batch](crate::Batch::ack) together with other changes.
    /// Keep the delivery until the batch is committed.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Removes the record. This does not wait for the disk: it survives a killed process at once,
    /// and a power cut from 100 ms later.
    ///
    /// # Errors
    /// If the scheduler is closed or its log fails. The record then comes again.
    #[inline]
    pub fn ack(self) -> Result<()> {
        self.settle(|shared, lease| shared.queue.ack(lease))
    }

    /// As [`ack`](Self::ack) for each delivery, and faster.
    ///
    /// # Errors
    /// As [`ack`](Self::ack). It is not all or none: those that were not removed come again.
    pub fn ack_all(mut deliveries: Vec<Self>) -> Result<()> {
        let mut outcome = Ok(());
        for run in deliveries.chunk_by_mut(|one, other| Arc::ptr_eq(&one.shared, &other.shared)) {
            match run[0].shared.queue.ack_many(run.iter().map(Self::lease)) {
                Ok(()) => run.iter_mut().for_each(|acked| acked.is_settled = true),
                failed => outcome = outcome.and(failed),
            }
        }
        outcome
    }

    /// Puts the record back in its original place, without counting an attempt.
    ///
    /// # Errors
    /// As [`ack`](Self::ack).
    pub fn release(self) -> Result<()> {
        self.settle(|shared, lease| shared.queue.release(lease))
    }

    /// Counts a failed attempt, and has the record come again after `delay`. It waits for the disk
    /// no more than [`ack`](Self::ack) does. On a full disk the change is kept in memory until
    /// there is room, so a restart before then undoes it.
    ///
    /// # Errors
    /// As [`ack`](Self::ack).
    pub fn retry_after(mut self, delay: Duration) -> Result<()> {
        self.is_settled = true;
        let deadline_us = self.shared.clock.after_us(delay);
        let queue = &self.shared.queue;
        queue.set_back(Setback::Retry, &self.lease, deadline_us)
    }

    /// Retries after the delay that `policy` gives this attempt, unless it was the last.
    ///
    /// # Errors
    /// As [`retry_after`](Self::retry_after).
    pub fn retry(self, policy: &RetryPolicy) -> Result<Retry> {
        match policy.delay(self.attempt(), fastrand::u64(..)) {
            Some(delay) => self.retry_after(delay).map(|()| Retry::After(delay)),
            None => Ok(Retry::Exhausted(self)),
        }
    }

    #[inline]
    fn settle(mut self, how: impl FnOnce(&Shared, &Lease) -> Result<()>) -> Result<()> {
        how(&self.shared, &self.lease)?;
        self.is_settled = true;
        Ok(())
    }

    #[cold]
    fn come_again(&self) {
        if !self.is_superseded() {
            let pauses =
                RetryPolicy::exponential(Duration::from_millis(10), Duration::from_secs(30));
            let pause = pauses.delay(self.attempt(), 0).unwrap_or_default();
            let wake_us = self.shared.clock.after_us(pause).max(self.deadline_us());
            let queue = &self.shared.queue;
            // If the log fails, the next receive says so.
            let _ = queue.set_back(Setback::Abandon, &self.lease, wake_us);
        }
    }
}

impl Deref for Delivery {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        &self.lease
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        if !self.is_settled {
            self.come_again();
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("record", &**self)
            .field("lag", &self.lag())
            .finish()
    }
}
