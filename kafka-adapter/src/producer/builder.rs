use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, thread};

use parking_lot::{Condvar, Mutex};
use tourbillon::{Alarm, Scheduler};

use super::driver::{Driver, RefusalHook, Shared, State};
use super::outbox::{Outbox, OutboxLimits};
use super::{Handle, Producer, Refusal};
use crate::client::Settings;
use crate::{Connection, Error, Result};

/// librdkafka's default for `message.max.bytes`.
const MAX_MESSAGE_BYTES: usize = 1_000_000;

/// How long a producer that closes waits for the broker's answers, unless that is set.
pub const DEFAULT_CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The options of a [`Producer`].
#[must_use]
pub struct ProducerBuilder {
    connection: Connection,
    max_rate: Option<u32>,
    max_in_flight_bytes: usize,
    close_timeout: Duration,
    on_refused: RefusalHook,
}

impl ProducerBuilder {
    pub(super) fn new(connection: &Connection) -> Self {
        Self {
            connection: connection.clone(),
            max_rate: None,
            max_in_flight_bytes: OutboxLimits::default().max_in_flight_bytes,
            close_timeout: DEFAULT_CLOSE_TIMEOUT,
            on_refused: Box::new(|_| {}),
        }
    }

    /// Sends at most this many records a second, shared evenly among the topics that have a
    /// backlog. It keeps a replay from flooding a cluster that has just come back. Default: no
    /// limit.
    pub fn max_rate(self, records_per_second: u32) -> Self {
        Self {
            max_rate: Some(records_per_second),
            ..self
        }
    }

    /// The most bytes of one topic that are held in memory, awaiting the broker's answer. They
    /// are also the most that a crash can duplicate. Default: 8 MiB.
    pub fn max_in_flight_bytes(self, bytes: usize) -> Self {
        Self {
            max_in_flight_bytes: bytes,
            ..self
        }
    }

    /// How long closing may spend on records that are due. Default: 5 s.
    pub fn close_timeout(self, timeout: Duration) -> Self {
        Self {
            close_timeout: timeout,
            ..self
        }
    }

    /// Calls `hook` when Kafka refuses a record or a topic for good. It runs on the producer's
    /// thread, and nothing is sent meanwhile. Refusals are logged with or without it.
    pub fn on_refused(self, hook: impl FnMut(&Refusal) + Send + 'static) -> Self {
        Self {
            on_refused: Box::new(hook),
            ..self
        }
    }

    /// Starts the producer on the log in `dir`, which is created if need be.
    ///
    /// # Errors
    /// As [`Producer::open`].
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Producer> {
        self.start(Scheduler::open(dir)?)
    }

    /// Starts the producer on a scheduler with options of your own, such as a disk limit. The
    /// producer takes it over and closes it: nothing else may use it.
    ///
    /// # Errors
    /// As [`Producer::open`].
    pub fn start(self, scheduler: Scheduler) -> Result<Producer> {
        let (settings, limits) = (self.settings()?, self.limits()?);
        let max_message_bytes = match settings.get("message.max.bytes").map(str::parse) {
            None => MAX_MESSAGE_BYTES,
            Some(Ok(bytes)) => bytes,
            Some(Err(_)) => return Err(Error::setting("message.max.bytes", "give it in digits")),
        };
        let outbox = Outbox::open(scheduler.queue(), limits, scheduler.clock().now_us())?;
        let shared = Arc::new(Shared {
            scheduler,
            state: Mutex::new(State {
                outbox,
                trouble: None,
                silent_since: None,
                stop_by: None,
            }),
            failure: OnceLock::new(),
            progress: Condvar::new(),
            alarm: Alarm::new(),
        });
        let driver = Driver::new(Arc::clone(&shared), &settings, self.on_refused)?;
        let thread = thread::Builder::new().name("tourbillon-send".into());
        let thread = thread.spawn(|| driver.run()).map_err(Error::Thread)?;
        Ok(Producer(Arc::new(Handle {
            shared,
            thread: Mutex::new(Some(thread)),
            brokers: settings.brokers().to_owned(),
            max_message_bytes,
            close_timeout: self.close_timeout,
        })))
    }

    fn limits(&self) -> Result<OutboxLimits> {
        let zero = || Error::setting("max_rate", "nothing would ever be sent; use 1 or more");
        let max_rate = self
            .max_rate
            .map(|rate| NonZeroU32::new(rate).ok_or_else(zero))
            .transpose()?;
        Ok(OutboxLimits {
            max_in_flight_bytes: self.max_in_flight_bytes,
            max_rate,
        })
    }

    fn settings(&self) -> Result<Settings> {
        const RETRY: &str = "a record that librdkafka gives up on could be overtaken or duplicated";
        const QUEUE: &str = "a limit shared by all topics lets one block the rest, \
                             and max_in_flight_bytes already bounds memory";
        Settings::new(&self.connection)?
            .default("linger.ms", 1)
            .require(
                "enable.idempotence",
                true,
                "a retry could reorder or duplicate records",
            )?
            .require(
                "acks",
                "all",
                "a record leaves the log when the broker confirms it",
            )?
            .require("message.timeout.ms", 0, RETRY)?
            .require("retries", i32::MAX, RETRY)?
            .require("queue.buffering.max.messages", 0, QUEUE)?
            .require("queue.buffering.max.kbytes", i32::MAX, QUEUE)?
            .require(
                "delivery.report.only.error",
                false,
                "no record would ever leave the log",
            )?
            .forbid(
                "enable.gapless.guarantee",
                "the producer sets it where order needs it",
            )?
            .forbid(
                "transactional.id",
                "this producer does not use transactions",
            )
    }
}

impl fmt::Debug for ProducerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProducerBuilder")
            .field("connection", &self.connection)
            .field("max_rate", &self.max_rate)
            .field("max_in_flight_bytes", &self.max_in_flight_bytes)
            .field("close_timeout", &self.close_timeout)
            .finish_non_exhaustive()
    }
}
