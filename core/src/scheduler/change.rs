//! The calls that change records, each blocking and async.

use std::time::{Duration, SystemTime};

use futures_channel::oneshot;

use super::jobs::Job;
use super::{Durability, Scheduler};
use crate::{Batch, Error, Found, Id, Receipt, Result};

/// One call's batch, and how to read its answer from the receipt.
struct Change<T> {
    batch: Batch,
    answer: fn(&Receipt) -> T,
}

impl<T> Change<T> {
    #[inline]
    fn new(fill: impl FnOnce(&mut Batch), answer: fn(&Receipt) -> T) -> Self {
        let mut batch = Batch::new();
        fill(&mut batch);
        Self { batch, answer }
    }

    #[inline]
    fn run(mut self, scheduler: &Scheduler) -> Result<T> {
        Ok((self.answer)(&scheduler.commit(&mut self.batch)?))
    }

    async fn run_async(mut self, scheduler: &Scheduler) -> Result<T> {
        Ok((self.answer)(
            &scheduler.commit_async(&mut self.batch).await?,
        ))
    }
}

fn the_id(receipt: &Receipt) -> Id {
    receipt.ids().next().expect("the batch scheduled a record")
}

fn what_it_met(receipt: &Receipt) -> Found {
    receipt.found()[0]
}

fn schedule(when: impl crate::Deadline, payload: &[u8]) -> Change<Id> {
    Change::new(|batch| batch.schedule(when, payload), the_id)
}

fn schedule_keyed(key: &[u8], when: SystemTime, payload: &[u8]) -> Change<(Id, Found)> {
    let answer = |receipt: &_| (the_id(receipt), what_it_met(receipt));
    Change::new(|batch| batch.schedule_keyed(key, when, payload), answer)
}

fn schedule_all(
    records: impl IntoIterator<Item = (SystemTime, impl AsRef<[u8]>)>,
) -> Change<Vec<Id>> {
    let fill = |batch: &mut Batch| {
        let records = records.into_iter();
        let expected = records.size_hint().0;
        for (when, payload) in records {
            batch.schedule(when, payload);
            if batch.len() == 1 {
                batch.reserve(expected.saturating_sub(1));
            }
            if batch.is_refused() {
                break;
            }
        }
    };
    Change::new(fill, |receipt| receipt.ids().collect())
}

fn reschedule(id: Id, when: SystemTime) -> Change<Found> {
    Change::new(|batch| batch.reschedule(id, when), what_it_met)
}

fn remove(id: Id) -> Change<Found> {
    Change::new(|batch| batch.cancel(id), what_it_met)
}

fn cancel_key(key: &[u8]) -> Change<Found> {
    Change::new(|batch| batch.cancel_key(key), what_it_met)
}

/// Changes. By default each returns once the disk has it.
impl Scheduler {
    /// Schedules a record for a time on the system clock. A time in the past is due at once.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn schedule_at(&self, when: SystemTime, payload: impl AsRef<[u8]>) -> Result<Id> {
        schedule(when, payload.as_ref()).run(self)
    }

    /// Schedules a record for `delay` from now.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn schedule_after(&self, delay: Duration, payload: impl AsRef<[u8]>) -> Result<Id> {
        schedule(self.clock().after_us(delay), payload.as_ref()).run(self)
    }

    /// Schedules records, all or none, with one sync.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    ///
    /// # let scheduler = tourbillon::Scheduler::in_memory()?;
    /// let now = SystemTime::now();
    /// let steps = (1..=3).map(|day| (now + Duration::from_secs(day * 86_400), format!("day {day}")));
    /// assert_eq!(scheduler.schedule_batch(steps)?.len(), 3);
    /// # Ok::<(), tourbillon::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn schedule_batch(
        &self,
        records: impl IntoIterator<Item = (SystemTime, impl AsRef<[u8]>)>,
    ) -> Result<Vec<Id>> {
        schedule_all(records).run(self)
    }

    /// Schedules a record that replaces any other with the same key, and says what it replaced.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    /// use tourbillon::Found;
    ///
    /// # let scheduler = tourbillon::Scheduler::in_memory()?;
    /// let soon = SystemTime::now() + Duration::from_secs(900);
    /// scheduler.schedule_keyed("cart-7", soon, b"1 item")?;
    /// let (_, replaced) = scheduler.schedule_keyed("cart-7", soon, b"2 items")?;
    /// assert_eq!((replaced, scheduler.len()), (Found::Pending, 1));
    /// assert_eq!(scheduler.cancel_key("cart-7")?, Found::Pending);
    /// # Ok::<(), tourbillon::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn schedule_keyed(
        &self,
        key: impl AsRef<[u8]>,
        when: SystemTime,
        payload: impl AsRef<[u8]>,
    ) -> Result<(Id, Found)> {
        schedule_keyed(key.as_ref(), when, payload.as_ref()).run(self)
    }

    /// Gives a record a new deadline. It keeps its id, key and attempt count. One that is in hand
    /// comes again at the new time, whatever its holder does.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn reschedule(&self, id: Id, when: SystemTime) -> Result<Found> {
        reschedule(id, when).run(self)
    }

    /// Removes a record, and says whether it was still waiting. One that is in hand gives `false`,
    /// and does not come again. [`remove`](Self::remove) tells that case from a missing record.
    ///
    /// # Errors
    /// If the scheduler is closed or its log fails.
    pub fn cancel(&self, id: Id) -> Result<bool> {
        Ok(self.remove(id)? == Found::Pending)
    }

    /// Removes a record, and says whether it was waiting, in hand or already gone.
    ///
    /// # Errors
    /// As [`cancel`](Self::cancel).
    pub fn remove(&self, id: Id) -> Result<Found> {
        remove(id).run(self)
    }

    /// Removes the record that has this key, and says whether it was waiting, in hand or absent.
    ///
    /// # Errors
    /// As [`cancel`](Self::cancel), or if the key is too long.
    pub fn cancel_key(&self, key: impl AsRef<[u8]>) -> Result<Found> {
        cancel_key(key.as_ref()).run(self)
    }

    /// Makes a batch's changes, all or none, and empties it.
    ///
    /// # Errors
    /// If a limit is passed, there is [no room](Error::is_full) or the scheduler is closed: nothing
    /// is changed then. If the disk fails, the changes may or may not be there after reopening.
    pub fn commit(&self, batch: &mut Batch) -> Result<Receipt> {
        if self.shared().is_closed() {
            return Err(Error::Closed);
        }
        self.shared().jobs.catch_up();
        let receipt = self.queue().commit(batch)?;
        self.shared().keep_up();
        if self.shared().durability == Durability::Synced {
            self.queue().sync()?;
        }
        Ok(receipt)
    }

    /// Returns once the disk has every change so far, acknowledgements included.
    ///
    /// # Errors
    /// If the disk fails.
    pub fn sync(&self) -> Result<()> {
        self.queue().sync()
    }
}

/// The same changes without blocking the executor, on any runtime. Concurrent calls share one
/// sync. A future that is dropped after its first poll may still make its change, and does so
/// before any later one.
#[expect(
    clippy::missing_errors_doc,
    reason = "each fails as its blocking form does"
)]
impl Scheduler {
    /// The async form of [`schedule_at`](Self::schedule_at).
    pub async fn schedule_at_async(
        &self,
        when: SystemTime,
        payload: impl AsRef<[u8]>,
    ) -> Result<Id> {
        schedule(when, payload.as_ref()).run_async(self).await
    }

    /// The async form of [`schedule_after`](Self::schedule_after).
    pub async fn schedule_after_async(
        &self,
        delay: Duration,
        payload: impl AsRef<[u8]>,
    ) -> Result<Id> {
        let change = schedule(self.clock().after_us(delay), payload.as_ref());
        change.run_async(self).await
    }

    /// The async form of [`schedule_batch`](Self::schedule_batch).
    pub async fn schedule_batch_async(
        &self,
        records: impl IntoIterator<Item = (SystemTime, impl AsRef<[u8]>)>,
    ) -> Result<Vec<Id>> {
        schedule_all(records).run_async(self).await
    }

    /// The async form of [`schedule_keyed`](Self::schedule_keyed).
    pub async fn schedule_keyed_async(
        &self,
        key: impl AsRef<[u8]>,
        when: SystemTime,
        payload: impl AsRef<[u8]>,
    ) -> Result<(Id, Found)> {
        let change = schedule_keyed(key.as_ref(), when, payload.as_ref());
        change.run_async(self).await
    }

    /// The async form of [`reschedule`](Self::reschedule).
    pub async fn reschedule_async(&self, id: Id, when: SystemTime) -> Result<Found> {
        reschedule(id, when).run_async(self).await
    }

    /// The async form of [`cancel`](Self::cancel).
    pub async fn cancel_async(&self, id: Id) -> Result<bool> {
        Ok(self.remove_async(id).await? == Found::Pending)
    }

    /// The async form of [`remove`](Self::remove).
    pub async fn remove_async(&self, id: Id) -> Result<Found> {
        remove(id).run_async(self).await
    }

    /// The async form of [`cancel_key`](Self::cancel_key).
    pub async fn cancel_key_async(&self, key: impl AsRef<[u8]>) -> Result<Found> {
        cancel_key(key.as_ref()).run_async(self).await
    }

    /// The async form of [`commit`](Self::commit).
    pub async fn commit_async(&self, batch: &mut Batch) -> Result<Receipt> {
        if self.shared().durability != Durability::Synced
            && self.shared().jobs.is_caught_up()
            && let Some(committed) = self.queue().commit_if_quick(batch)
        {
            self.shared().keep_up();
            return committed;
        }
        self.submit(batch, false).await
    }

    /// The async form of [`sync`](Self::sync).
    pub async fn sync_async(&self) -> Result<()> {
        self.submit(&mut Batch::new(), true).await.map(drop)
    }

    async fn submit(&self, batch: &mut Batch, must_sync: bool) -> Result<Receipt> {
        let (reply, answer) = oneshot::channel();
        self.0.send_job(|| Job {
            batch: std::mem::take(batch),
            must_sync,
            reply,
        })?;
        let (returned, result) = answer.await.map_err(|_| Error::Closed)?;
        *batch = returned;
        result
    }
}
