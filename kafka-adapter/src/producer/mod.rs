//! A producer that writes to a local log first.

pub(crate) mod builder;
mod client;
mod driver;
pub(crate) mod envelope;
pub(crate) mod outbox;
mod refusal;
mod sends;

use std::borrow::Borrow;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tourbillon::Id;
use tracing::error;

pub use self::builder::ProducerBuilder;
use self::driver::{Shared, State};
pub use self::refusal::Refusal;
pub use self::sends::{Destination, Sends};
use crate::{Connection, Error, Message, Result};

/// Stands in for timeouts too long to add to an `Instant`.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// librdkafka reports nothing of a port that accepts connections and never answers.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Sends to Kafka now, at a time or after a delay, and outlasts outages and crashes.
///
/// A send returns once the local disk has it, whether or not Kafka is up. The record leaves the
/// disk only when the broker has confirmed it. Delivery is at least once, and in order for each
/// partition. Clones share one producer, and dropping the last one [closes](Self::close) it.
///
/// ```no_run
/// use std::time::Duration;
/// use tourbillon_kafka::{Connection, Message, Producer};
///
/// let producer = Producer::open("outbox", &Connection::new("localhost:9092"))?;
/// producer.send("orders", &Message::new("placed").with_key("order-7"))?;
///
/// let reminder = Message::new("still unpaid").with_key("order-7");
/// let id = producer.send_after(Duration::from_secs(300), "reminders", &reminder)?;
/// producer.cancel(id)?;
/// # Ok::<(), tourbillon_kafka::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Producer(Arc<Handle>);

/// A [`Producer`] at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProducerStats {
    /// Records in the log that are still to be delivered, due or not.
    pub pending: usize,
    /// Those of them that await the broker's answer.
    pub in_flight: usize,
    /// Records that were refused and set aside.
    pub refused: usize,
    /// Records confirmed since the producer started.
    pub delivered: u64,
    /// How long the oldest undelivered record has been due. It is the figure to alert on.
    pub lag: Duration,
    /// What is wrong with the connection or a topic, or why the producer has stopped.
    pub trouble: Option<String>,
}

#[derive(Debug)]
struct Handle {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    brokers: String,
    max_message_bytes: usize,
    close_timeout: Duration,
}

impl Producer {
    /// Starts a producer on the log in `dir`, which is created if need be, and resumes whatever
    /// the log holds. Kafka need not be up.
    ///
    /// # Errors
    /// [`Error::Setting`] for a property that is unknown or would break a guarantee,
    /// [`Error::Storage`] if `dir` is in use or damaged, and [`Error::Malformed`] if it holds
    /// records that no producer wrote.
    pub fn open(dir: impl AsRef<Path>, connection: &Connection) -> Result<Self> {
        Self::builder(connection).open(dir)
    }

    /// The options, to change before opening.
    pub fn builder(connection: &Connection) -> ProducerBuilder {
        ProducerBuilder::new(connection)
    }

    /// Sends `message` at once, after those sent this way before.
    ///
    /// # Errors
    /// As [`Sends::send`] and [`Sends::commit`].
    pub fn send<'a>(&self, to: impl Into<Destination<'a>>, message: &Message) -> Result<Id> {
        self.send_one(|sends| sends.send(to, message))
    }

    /// Sends `message` no earlier than `when`. A time in the past is due at once.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn send_at<'a>(
        &self,
        when: SystemTime,
        to: impl Into<Destination<'a>>,
        message: &Message,
    ) -> Result<Id> {
        self.send_one(|sends| sends.send_at(when, to, message))
    }

    /// Sends `message` no earlier than `delay` from now.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn send_after<'a>(
        &self,
        delay: Duration,
        to: impl Into<Destination<'a>>,
        message: &Message,
    ) -> Result<Id> {
        self.send_one(|sends| sends.send_after(delay, to, message))
    }

    /// Sends `messages` at once and in order, with one sync. The disk takes all or none.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn send_batch<'a>(
        &self,
        to: impl Into<Destination<'a>>,
        messages: impl IntoIterator<Item: Borrow<Message>>,
    ) -> Result<Vec<Id>> {
        let (to, mut sends) = (to.into(), self.batch());
        messages
            .into_iter()
            .try_for_each(|message| sends.send(to, message.borrow()))?;
        sends.commit()
    }

    /// Starts a batch that can mix topics and times.
    pub fn batch(&self) -> Sends<'_> {
        Sends::new(&self.0)
    }

    /// Removes a record that is scheduled, waiting or refused, and returns once the disk has that.
    /// Returns `false` if it is too late: the record is on its way to the broker, or already gone.
    ///
    /// # Errors
    /// [`Error::Storage`] if the disk fails or the producer is closed.
    pub fn cancel(&self, id: Id) -> Result<bool> {
        let Shared {
            scheduler, state, ..
        } = &*self.0.shared;
        let cancelled = state.lock().outbox.cancel(scheduler.queue(), id)?;
        scheduler.sync()?;
        Ok(cancelled)
    }

    /// What Kafka refuses for good, also from before a restart.
    pub fn refusals(&self) -> impl Iterator<Item = Result<Refusal>> {
        self.0
            .shared
            .state
            .lock()
            .outbox
            .refusals(self.0.shared.scheduler.queue())
    }

    /// Tries a record that was set aside again, behind those now waiting. Returns `false` if `id`
    /// is not such a record.
    ///
    /// # Errors
    /// [`Error::Storage`] if the disk is full or fails, or the producer is closed.
    pub fn resend(&self, id: Id) -> Result<bool> {
        let shared = &self.0.shared;
        let resent =
            shared
                .state
                .lock()
                .outbox
                .resend(shared.scheduler.queue(), id, shared.now_us())?;
        shared.scheduler.sync()?;
        Ok(resent)
    }

    /// Waits until every record that is due now is confirmed or [set aside](Self::refusals).
    ///
    /// # Errors
    /// [`Error::Undelivered`] with the cause after `timeout`. The records stay in the log.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.0.flush(timeout)
    }

    /// How much is waiting, and why.
    pub fn stats(&self) -> ProducerStats {
        let shared = &self.0.shared;
        let state = shared.state.lock();
        let lag_us = state
            .outbox
            .oldest_due_us()
            .map(|due_us| shared.now_us().saturating_sub(due_us));
        ProducerStats {
            pending: shared
                .scheduler
                .len()
                .saturating_sub(state.outbox.set_aside()),
            in_flight: state.outbox.in_flight(),
            refused: state.outbox.set_aside(),
            delivered: state.outbox.delivered(),
            lag: Duration::from_micros(lag_us.unwrap_or(0)),
            trouble: shared
                .failure
                .get()
                .cloned()
                .or_else(|| self.0.trouble(&state)),
        }
    }

    /// Delivers what is due, as far as the [timeout](ProducerBuilder::close_timeout) allows, then
    /// stops this producer and its clones. The rest stays in the log for the next start.
    ///
    /// # Errors
    /// [`Error::Storage`] if the last sync fails.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn send_one(&self, add: impl FnOnce(&mut Sends<'_>) -> Result<()>) -> Result<Id> {
        let mut sends = self.batch();
        add(&mut sends)?;
        Ok(sends.commit()?[0])
    }
}

impl Handle {
    fn flush(&self, timeout: Duration) -> Result<()> {
        let give_up = Instant::now() + timeout.min(FOREVER);
        let mut state = self.shared.state.lock();
        let (queue, called_us) = (self.shared.scheduler.queue(), self.shared.now_us());
        // Records that fall due after this mark are not waited for.
        let mut mark_us = None;
        loop {
            self.shared.check()?;
            if mark_us.is_none() {
                let has_all = state.outbox.take_due(queue, called_us)?;
                mark_us = has_all.then(|| state.outbox.latest_due_us());
                self.shared.alarm.ring();
            }
            let oldest_us = state.outbox.oldest_due_us();
            if mark_us.is_some_and(|mark_us| oldest_us.is_none_or(|due_us| due_us > mark_us)) {
                return Ok(());
            }
            if state.stop_by.is_some() || Instant::now() >= give_up {
                return Err(Error::Undelivered {
                    cause: self.cause_of_delay(&state),
                });
            }
            self.shared.progress.wait_until(&mut state, give_up);
        }
    }

    fn cause_of_delay(&self, state: &State) -> String {
        let closed = state.stop_by.map(|_| "the producer is closed".to_owned());
        (closed.or_else(|| self.trouble(state)))
            .unwrap_or_else(|| format!("{} has not confirmed them yet", self.brokers))
    }

    fn trouble(&self, state: &State) -> Option<String> {
        let held = state.outbox.holding(self.shared.scheduler.queue());
        let silence = || {
            let silence = state.silent_since?.elapsed();
            (silence > LONGEST_SILENCE).then(|| {
                let (brokers, seconds) = (&self.brokers, silence.as_secs());
                format!("{brokers} has confirmed nothing for {seconds} s: check the address, TLS and that the topic exists")
            })
        };
        (held.map(|refusal| refusal.to_string()))
            .or_else(|| state.trouble.clone())
            .or_else(silence)
    }

    fn close(&self) -> Result<()> {
        let Some(driver) = self.thread.lock().take() else {
            return Ok(());
        };
        let stop_by = Instant::now() + self.close_timeout.min(FOREVER);
        // The hook may close the producer, and its thread cannot wait for itself.
        let is_hook = driver.thread().id() == thread::current().id();
        if !is_hook {
            // Half the time is kept for answers, since an unanswered record is sent again. What
            // is not delivered is safe in the log, so that is no error.
            let _ = self.flush(self.close_timeout / 2);
        }
        self.shared.state.lock().stop_by = Some(stop_by);
        self.shared.alarm.ring();
        if !is_hook && driver.join().is_err() {
            error!("the producer's thread panicked");
        }
        Ok(self.shared.scheduler.close()?)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(cause) = self.close() {
            error!("cannot close the producer: {cause}");
        }
    }
}
