//! The thread between the [`Outbox`] and rdkafka.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use tourbillon::{Alarm, Scheduler};
use tracing::error;

use super::envelope::Envelope;
use super::outbox::Outbox;
use super::refusal::Refusal;
use crate::client::{Report, Sender, Settings};
use crate::{Error, Result};

/// The longest sleep before a look at the clock, which may have stepped.
const MAX_WAIT: Duration = Duration::from_millis(250);

/// After a fatal error the requests already sent are still answered, and each answer saves a
/// duplicate.
const LAST_ANSWERS_WAIT: Duration = Duration::from_secs(2);

pub(super) type RefusalHook = Box<dyn FnMut(&Refusal) + Send>;

/// What the thread and the [`Producer`](super::Producer) both use.
#[derive(Debug)]
pub(super) struct Shared {
    pub scheduler: Scheduler,
    pub state: Mutex<State>,
    /// Notified after each step.
    pub progress: Condvar,
    pub alarm: Alarm,
    /// Why the thread gave up.
    pub failure: OnceLock<String>,
}

#[derive(Debug)]
pub(super) struct State {
    pub outbox: Outbox,
    /// Trouble with the connection since the broker last confirmed a record.
    pub trouble: Option<String>,
    /// Set by `close`: send nothing more, and wait this long for answers.
    pub stop_by: Option<Instant>,
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    client: Client,
    on_refused: RefusalHook,
    reports: Vec<Report>,
}

/// The rdkafka producer. After a fatal error it is made anew when it is next needed, so the
/// outbox's pauses pace that too.
struct Client {
    settings: Settings,
    alarm: Alarm,
    sender: Option<Sender>,
    failed_at: Option<Instant>,
}

impl Shared {
    /// Fails if the thread has given up, so that no send is taken that nothing would deliver.
    pub fn check(&self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |cause| Err(Error::ProducerStopped(cause.clone())))
    }

    pub fn now_us(&self) -> u64 {
        self.scheduler.clock().now_us()
    }
}

impl Driver {
    pub fn new(shared: Arc<Shared>, settings: Settings, on_refused: RefusalHook) -> Result<Self> {
        let mut client = Client {
            settings,
            alarm: shared.alarm.clone(),
            sender: None,
            failed_at: None,
        };
        client.sender()?;
        Ok(Self {
            shared,
            client,
            on_refused,
            reports: Vec::new(),
        })
    }

    pub fn run(mut self) {
        loop {
            let wait = self
                .step()
                .and_then(|wait| self.report_refusals().map(|()| wait));
            if let Err(cause) = &wait {
                error!("the producer has stopped, and its records stay in the log: {cause}");
                // Under the lock, so that a flush cannot miss it and then sleep.
                let _state = self.shared.state.lock();
                self.shared.failure.get_or_init(|| cause.to_string());
            }
            self.shared.progress.notify_all();
            let Ok(Some(wait)) = wait else { return };
            self.shared.alarm.wait(wait);
        }
    }

    /// Returns how long to sleep, or `None` to stop.
    fn step(&mut self) -> Result<Option<Duration>> {
        let trouble = self.client.take_reports(&mut self.reports);
        let (queue, mut state) = (self.shared.scheduler.queue(), self.shared.state.lock());
        if trouble.is_some() || self.reports.iter().any(|report| report.outcome.is_ok()) {
            state.trouble = trouble;
        }
        let State {
            outbox, stop_by, ..
        } = &mut *state;
        self.reports
            .drain(..)
            .for_each(|report| outbox.handle_report(report.ticket, report.outcome));
        if self.client.sender.is_none() {
            outbox.handle_client_lost();
        }
        let now_us = self.shared.now_us();
        if let Some(stop_by) = stop_by {
            outbox.settle(queue, now_us)?;
            let left = stop_by.checked_duration_since(Instant::now());
            return Ok(left.filter(|_| outbox.in_flight() > 0));
        }
        outbox.poll(queue, now_us, |ticket, envelope| {
            self.client.send(ticket, envelope)
        })?;
        let wakes = queue
            .watch(&self.shared.alarm)
            .into_iter()
            .chain(outbox.resumes_at_us());
        let wake_us = wakes.min().unwrap_or(u64::MAX);
        Ok(Some(
            Duration::from_micros(wake_us.saturating_sub(self.shared.now_us())).min(MAX_WAIT),
        ))
    }

    /// The hook runs with no lock held, so it may cancel, resend or send.
    fn report_refusals(&mut self) -> Result<()> {
        let next = || {
            self.shared
                .state
                .lock()
                .outbox
                .poll_refusal(self.shared.scheduler.queue())
        };
        while let Some(refusal) = next()? {
            error!("{refusal}");
            if catch_unwind(AssertUnwindSafe(|| (self.on_refused)(&refusal))).is_err() {
                error!("the producer's on_refused hook panicked");
            }
        }
        Ok(())
    }
}

impl Client {
    fn sender(&mut self) -> Result<&Sender> {
        Ok(match &mut self.sender {
            Some(sender) => sender,
            none => {
                let alarm = self.alarm.clone();
                none.insert(Sender::new(&self.settings, move || alarm.ring())?)
            }
        })
    }

    fn send(&mut self, ticket: usize, envelope: &Envelope<'_>) -> Result<(), Code> {
        let sender = self.sender().map_err(|cause| {
            error!("{cause}");
            Code::Fatal
        })?;
        sender.send(
            envelope.topic,
            envelope.partition,
            &envelope.message,
            ticket,
        )
    }

    /// Also drops the client if it is beyond use, and returns any new trouble.
    fn take_reports(&mut self, reports: &mut Vec<Report>) -> Option<String> {
        let sender = self.sender.as_ref()?;
        let fatal = sender.producer().client().fatal_error();
        sender.take_reports(reports);
        let Some((_, reason)) = fatal else {
            return sender.producer().context().take_error();
        };
        let failed_at = *self.failed_at.get_or_insert_with(Instant::now);
        if sender.producer().in_flight_count() == 0 || failed_at.elapsed() >= LAST_ANSWERS_WAIT {
            (self.sender, self.failed_at) = (None, None);
        }
        Some(reason)
    }
}
