//! The thread between the [`Outbox`] and rdkafka.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tourbillon::{Alarm, Scheduler};
use tracing::error;

use super::client::Client;
use super::outbox::{Channel, Outbox};
use super::refusal::Refusal;
use crate::client::{Report, Settings};
use crate::{Error, Result};

/// The longest sleep before a look at the clock, which may have stepped.
const MAX_WAIT: Duration = Duration::from_millis(250);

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
    /// Since when records have been in flight with no answer to any.
    pub silent_since: Option<Instant>,
    /// Set by `close`: send nothing more, and wait this long for answers.
    pub stop_by: Option<Instant>,
}

pub(super) struct Driver {
    shared: Arc<Shared>,
    stream: Client,
    alone: Client,
    on_refused: RefusalHook,
    reports: Vec<Report>,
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
    pub fn new(shared: Arc<Shared>, settings: &Settings, on_refused: RefusalHook) -> Result<Self> {
        let client = |channel| Client::new(channel, settings, shared.alarm.clone());
        Ok(Self {
            stream: client(Channel::Stream)?,
            alone: client(Channel::Alone)?,
            shared,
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
        let of_alone = self.alone.take_reports(&mut self.reports);
        let trouble = self.stream.take_reports(&mut self.reports).or(of_alone);
        let (queue, mut state) = (self.shared.scheduler.queue(), self.shared.state.lock());
        if trouble.is_some() || self.reports.iter().any(|report| report.outcome.is_ok()) {
            state.trouble = trouble;
        }
        let State {
            outbox,
            stop_by,
            silent_since,
            ..
        } = &mut *state;
        silent_since.take_if(|_| !self.reports.is_empty());
        self.reports
            .drain(..)
            .for_each(|report| outbox.handle_report(report.ticket, report.outcome));
        for channel in [&self.stream, &self.alone]
            .into_iter()
            .filter_map(Client::lost_channel)
        {
            outbox.handle_channel_lost(channel);
        }
        let now_us = self.shared.now_us();
        if let Some(stop_by) = stop_by {
            outbox.settle(queue, now_us)?;
            let left = stop_by.checked_duration_since(Instant::now());
            return Ok(left.filter(|_| outbox.in_flight() > 0));
        }
        outbox.poll(queue, now_us, |ticket, envelope| {
            match Channel::of(ticket) {
                Channel::Stream => self.stream.send(ticket, envelope),
                Channel::Alone => self.alone.send(ticket, envelope),
            }
        })?;
        *silent_since = (outbox.in_flight() > 0).then(|| silent_since.unwrap_or_else(Instant::now));
        let wakes = queue
            .watch(&self.shared.alarm)
            .into_iter()
            .chain(outbox.resumes_at_us());
        let wake_us = wakes.min().unwrap_or(u64::MAX);
        // Under steady sending the next step follows at once, and would keep every caller out.
        MutexGuard::unlock_fair(state);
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
