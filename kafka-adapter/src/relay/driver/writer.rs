//! Writes rounds: as transactions on a thread of their own, or else straight from the main one.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::producer::Producer;
use tourbillon::Alarm;
use tracing::warn;

use super::admin::introduce;
use super::events::{Postbox, Worker};
use super::flight::Flight;
use super::member::Fence;
use super::transactor::Transactor;
use crate::Result;
use crate::client::{Report, Sender, Settings};
use crate::relay::machine::{Ending, Outcome, Round};

/// The producer, which is replaced after a fatal error.
pub(super) struct Outlet {
    settings: Settings,
    pub alarm: Alarm,
    sender: Mutex<Arc<Sender>>,
}

impl Outlet {
    /// `alarm` rings when there are reports.
    pub fn new(settings: Settings, alarm: Alarm) -> Result<Self> {
        let sender = Mutex::new(create(&settings, &alarm)?);
        Ok(Self {
            settings,
            alarm,
            sender,
        })
    }

    pub fn sender(&self) -> Arc<Sender> {
        self.sender.lock().clone()
    }

    pub fn introduce(&self, topic: &str) {
        introduce(self.sender().producer().client(), topic);
    }

    pub fn replace(&self) -> Result<Arc<Sender>> {
        let fresh = create(&self.settings, &self.alarm)?;
        let old = std::mem::replace(&mut *self.sender.lock(), fresh.clone());
        drop(old);
        Ok(fresh)
    }
}

fn create(settings: &Settings, alarm: &Alarm) -> Result<Arc<Sender>> {
    let alarm = alarm.clone();
    Sender::new(settings, move || alarm.ring()).map(Arc::new)
}

pub(super) enum Writer {
    Transactional(Worker<(Round, Option<Fence>)>),
    Plain(Plain),
}

pub(super) struct Plain {
    outlet: Arc<Outlet>,
    sender: Arc<Sender>,
    /// In the order of their tickets.
    flights: VecDeque<Flight>,
    reports: Vec<Report>,
}

impl Writer {
    pub fn transactional(
        outlet: Arc<Outlet>,
        input_topic: String,
        id: String,
        postbox: &Postbox,
    ) -> Result<Self> {
        let worker = Worker::spawn("transactions", postbox, move |rounds, postbox| {
            Transactor::new(outlet, input_topic, id, postbox)?.serve(rounds)
        });
        worker.map(Self::Transactional)
    }

    pub fn plain(outlet: Arc<Outlet>) -> Self {
        Self::Plain(Plain {
            sender: outlet.sender(),
            outlet,
            flights: VecDeque::new(),
            reports: Vec::new(),
        })
    }

    pub fn write(&mut self, round: Round, fence: Option<Fence>) {
        match self {
            Self::Transactional(worker) => worker.order((round, fence)),
            Self::Plain(plain) => {
                let first_ticket = plain.flights.back().map_or(0, |last| last.next_ticket);
                let mut flight = Flight::new(round, first_ticket);
                flight.produce(&plain.sender, false);
                if flight.has_landed() {
                    plain.outlet.alarm.ring();
                }
                plain.flights.push_back(flight);
            }
        }
    }

    /// The rounds that have ended. Transactions are reported as events instead.
    pub fn landed(&mut self) -> Result<Vec<(Round, Outcome)>> {
        let Self::Plain(plain) = self else {
            return Ok(Vec::new());
        };
        plain.sender.take_reports(&mut plain.reports);
        for report in plain.reports.drain(..) {
            let flights = &mut plain.flights;
            let index = flights.partition_point(|flight| flight.next_ticket <= report.ticket);
            flights[index].note(&report);
        }
        let mut landed = Vec::new();
        while let Some(index) = plain.flights.iter().position(Flight::has_landed) {
            let flight = plain.flights.remove(index);
            landed.extend(flight.map(|flight| flight.end(Ending::Committed)));
        }
        let has_failed = landed.iter().any(|(_, outcome)| !outcome.faults.is_empty());
        if has_failed
            && plain.flights.is_empty()
            && let Some((_, reason)) = plain.sender.producer().client().fatal_error()
        {
            warn!(reason, "replacing the producer");
            plain.sender = plain.outlet.replace()?;
        }
        Ok(landed)
    }
}
