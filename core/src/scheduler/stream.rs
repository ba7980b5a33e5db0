//! Receiving in async code, on any runtime.
//!
//! One thread, started on first use, waits on behalf of all tasks and wakes them. Tasks take their
//! records themselves, in the poll that returns them, so a dropped future never holds one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_core::{FusedStream, Stream};
use parking_lot::{Condvar, Mutex};

use super::receive::take_batch;
use super::{Delivery, Scheduler, Shared};
use crate::{Error, Result};

/// A backlog is always ready, and would otherwise keep the executor from its other tasks.
const DELIVERIES_BETWEEN_YIELDS: usize = 256;

thread_local! {
    /// Kept by thread, since a loop over `recv_async` makes a new future each time.
    static SINCE_YIELD: Cell<usize> = const { Cell::new(0) };
}

/// The tasks that are waiting for a record.
#[derive(Debug, Default)]
pub(super) struct Tasks {
    waiting: Mutex<Waiting>,
    arrived: Condvar,
}

#[derive(Debug, Default)]
struct Waiting {
    wakers: BTreeMap<u64, Waker>,
    last_number: u64,
}

impl Tasks {
    pub fn wake_all(&self) {
        let wakers = std::mem::take(&mut self.waiting.lock().wakers);
        self.arrived.notify_all();
        wakers.into_values().for_each(Waker::wake);
    }

    /// Wakes the task that has waited longest.
    fn wake_one(&self) {
        let first = self.waiting.lock().wakers.pop_first();
        first.into_iter().for_each(|(_, waker)| waker.wake());
    }
}

/// Runs on a thread of its own until the scheduler closes.
pub(super) fn wake_tasks(shared: &Shared) {
    let is_due = || {
        let now_us = shared.now_us_if_open()?;
        Ok(shared
            .queue
            .next_wake()
            .filter(|&wake_us| wake_us <= now_us))
    };
    loop {
        let mut waiting = shared.tasks.waiting.lock();
        while waiting.wakers.is_empty() && !shared.is_closed() {
            shared.tasks.arrived.wait(&mut waiting);
        }
        drop(waiting);
        if shared.wait_for(Duration::MAX, is_due).is_err() {
            return shared.tasks.wake_all();
        }
        // The woken task may be slow or gone, so this goes on waking for as long as a record is due.
        shared.tasks.wake_one();
    }
}

/// A task's place among those that wait. It is given up on drop.
#[derive(Debug)]
struct Waiter {
    scheduler: Scheduler,
    number: Option<u64>,
}

impl Waiter {
    fn new(scheduler: &Scheduler) -> Self {
        Self {
            scheduler: scheduler.clone(),
            number: None,
        }
    }

    fn poll<T>(
        &mut self,
        context: &Context<'_>,
        take: impl FnOnce(&Scheduler) -> Result<Option<T>>,
        count: impl FnOnce(&T) -> usize,
    ) -> Poll<Result<T>> {
        self.leave();
        let since_yield = SINCE_YIELD.take();
        if since_yield >= DELIVERIES_BETWEEN_YIELDS {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if let Some(taken) = take(&self.scheduler)? {
            SINCE_YIELD.set(since_yield + count(&taken));
            return Poll::Ready(Ok(taken));
        }
        self.scheduler.0.start_waking_tasks()?;
        let shared = self.scheduler.shared();
        let waker = context.waker().clone();
        let mut waiting = shared.tasks.waiting.lock();
        if shared.is_closed() {
            return Poll::Ready(Err(Error::Closed));
        }
        waiting.last_number += 1;
        let number = *self.number.insert(waiting.last_number);
        waiting.wakers.insert(number, waker);
        drop(waiting);
        shared.tasks.arrived.notify_one();
        Poll::Pending
    }

    fn leave(&mut self) {
        if let Some(number) = self.number.take() {
            let waker = self
                .scheduler
                .shared()
                .tasks
                .waiting
                .lock()
                .wakers
                .remove(&number);
            // Dropping a waker can run any code, so the lock is released first.
            drop(waker);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.leave();
    }
}

/// A [`Stream`] of deliveries, from [`Scheduler::stream`]. It ends when the scheduler is closed.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is polled"]
pub struct Deliveries {
    waiter: Waiter,
    has_ended: bool,
}

impl Stream for Deliveries {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let polled = self.waiter.poll(context, Scheduler::try_recv, |_| 1);
        polled.map(|result| {
            // Only damage passes. After any other failure the same error would repeat for ever.
            self.has_ended = result.as_ref().is_err_and(|error| !error.is_damage());
            (!matches!(result, Err(Error::Closed))).then_some(result)
        })
    }
}

impl FusedStream for Deliveries {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

/// Receiving in async code. It works on any runtime and is safe in `select!`: a future that is
/// dropped before it completes has taken no record.
impl Scheduler {
    /// The records as they fall due.
    ///
    /// ```
    /// use futures::StreamExt;
    ///
    /// # futures::executor::block_on(async {
    /// # let scheduler = tourbillon::Scheduler::in_memory()?;
    /// scheduler.schedule_after_async(std::time::Duration::from_millis(1), b"payload").await?;
    /// let mut deliveries = scheduler.stream();
    /// while let Some(delivery) = deliveries.next().await {
    ///     delivery?.ack()?;
    /// #   scheduler.close_async().await?;
    /// }
    /// # Ok::<(), tourbillon::Error>(()) })?;
    /// # Ok::<(), tourbillon::Error>(())
    /// ```
    pub fn stream(&self) -> Deliveries {
        Deliveries {
            waiter: Waiter::new(self),
            has_ended: false,
        }
    }

    /// Waits for the next record.
    ///
    /// # Errors
    /// As [`recv`](Self::recv).
    pub async fn recv_async(&self) -> Result<Delivery> {
        let mut waiter = Waiter::new(self);
        poll_fn(|context| waiter.poll(context, Self::try_recv, |_| 1)).await
    }

    /// Waits for a record, and then takes up to `max` that are due, in order.
    ///
    /// # Errors
    /// As [`recv`](Self::recv).
    pub async fn recv_batch_async(&self, max: usize) -> Result<Vec<Delivery>> {
        if max == 0 {
            return Ok(Vec::new());
        }
        let mut waiter = Waiter::new(self);
        let take = |scheduler: &Self| take_batch(scheduler.shared(), max);
        poll_fn(|context| waiter.poll(context, take, Vec::len)).await
    }
}
