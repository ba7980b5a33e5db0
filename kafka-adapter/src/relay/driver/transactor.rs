//! Runs each round as a transaction.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use tracing::{info, warn};

use super::events::{Event, Postbox, Worker, next_orders};
use super::flight::Flight;
use super::member::Fence;
use super::native::flush;
use super::offset_list;
use super::writer::Outlet;
use crate::client::{Report, Sender};
use crate::relay::machine::{Ending, Round};
use crate::{Error, Result};

/// How long the coordinator gets for one step. After that a new producer takes the id over, which
/// settles the transaction whatever state it was left in.
const STEP: Duration = Duration::from_secs(10);

const TICK: Duration = Duration::from_millis(500);

type Errand = Box<dyn FnOnce(&Sender) + Send>;

pub(super) struct Transactor {
    outlet: Arc<Outlet>,
    sender: Arc<Sender>,
    /// Makes the producer's calls that this thread cannot afford to wait in.
    runner: Worker<Errand>,
    postbox: Postbox,
    input_topic: String,
    id: String,
    is_initialized: bool,
    reports: Vec<Report>,
}

impl Transactor {
    pub fn new(
        outlet: Arc<Outlet>,
        input_topic: String,
        id: String,
        postbox: &Postbox,
    ) -> Result<Self> {
        Ok(Self {
            sender: outlet.sender(),
            runner: start_runner(outlet.sender(), postbox)?,
            postbox: postbox.clone(),
            outlet,
            input_topic,
            id,
            is_initialized: false,
            reports: Vec::new(),
        })
    }

    pub fn serve(&mut self, orders: &Receiver<(Round, Option<Fence>)>) -> Result<()> {
        let mut waiting = Vec::new();
        loop {
            self.sender.take_reports(&mut self.reports);
            let patience = match self.is_initialized {
                true if waiting.is_empty() => TICK,
                _ => Duration::ZERO,
            };
            let Some(orders) = next_orders(orders, patience) else {
                return Ok(());
            };
            waiting.extend(orders);
            if !self.is_initialized {
                self.initialize()?;
            } else if let Some((round, fence)) = waiting.pop() {
                let mut flight = Flight::new(round, 0);
                let ending = self.transact(&mut flight, fence)?;
                let (round, outcome) = flight.end(ending);
                if !self.is_initialized {
                    self.postbox.post(Event::ProducerReplaced);
                }
                self.postbox.post(Event::Outcome(round, outcome));
            }
        }
    }

    /// One try. librdkafka carries on in the background, and the next try picks that up.
    fn initialize(&mut self) -> Result<()> {
        // With no connection up, librdkafka waits half a second before it seeks the coordinator.
        self.outlet.introduce(&self.input_topic);
        let Err(cause) = self.sender.producer().init_transactions(TICK) else {
            self.is_initialized = true;
            return Ok(());
        };
        match &cause {
            KafkaError::Transaction(error) if error.is_retriable() => Ok(()),
            _ => match cause.rdkafka_error_code() {
                Some(Code::TransactionalIdAuthorizationFailed) => Err(Error::Permission {
                    operation: "Write",
                    resource: format!("the transactional id {:?}", self.id),
                }),
                Some(
                    Code::ClusterAuthorizationFailed
                    | Code::InvalidTransactionTimeout
                    | Code::UnsupportedFeature
                    | Code::UnsupportedVersion,
                ) => Err(Error::kafka("start transactions", cause)),
                _ => {
                    thread::sleep(TICK);
                    self.start_over(&cause)
                }
            },
        }
    }

    fn transact(&mut self, flight: &mut Flight, fence: Option<Fence>) -> Result<Ending> {
        let Some(fence) = fence else {
            return Ok(Ending::Aborted);
        };
        if let Err(cause) = self.begin(flight.round(), &fence) {
            if matches!(&cause, KafkaError::Transaction(error) if error.txn_requires_abort()) {
                info!(%cause, "the group refused a transaction; nothing was written");
                return self.abort();
            }
            self.start_over(&cause)?;
            return Ok(Ending::Aborted);
        }
        flight.produce(&self.sender, true);
        // It returns only when this thread has taken the reports.
        self.runner.order(Box::new(|sender| flush(sender, STEP)));
        // rdkafka's commit would wait for the reports too, but in steps of 100 ms.
        loop {
            self.sender.take_reports(&mut self.reports);
            self.reports
                .drain(..)
                .for_each(|report| flight.note(&report));
            if flight.has_landed() {
                break;
            }
            self.outlet.alarm.wait(TICK);
        }
        if flight.has_failed() {
            return self.abort();
        }
        match self.sender.producer().commit_transaction(STEP) {
            Ok(()) => Ok(Ending::Committed),
            Err(cause) => self.start_over(&cause).map(|()| Ending::Unknown),
        }
    }

    fn begin(&self, round: &Round, fence: &Fence) -> KafkaResult<()> {
        let offsets = round.offsets.iter();
        let offsets = offsets.map(|&(partition, next)| (partition, Offset::Offset(next)));
        let offsets = offset_list(&self.input_topic, offsets);
        self.sender.producer().begin_transaction()?;
        // After a broker's restart this call can outlast its timeout for good. The runner is
        // then left behind, with a producer that its successor fences.
        let (fence, (reply, answer)) = (fence.clone(), mpsc::channel());
        self.runner.order(Box::new(move |sender| {
            let producer = sender.producer();
            let _ = reply.send(producer.send_offsets_to_transaction(&offsets, &fence, STEP));
        }));
        let no_answer = KafkaError::Global(Code::OperationTimedOut);
        answer.recv_timeout(STEP + TICK).unwrap_or(Err(no_answer))
    }

    fn abort(&mut self) -> Result<Ending> {
        if let Err(cause) = self.sender.producer().abort_transaction(STEP) {
            self.start_over(&cause)?;
        }
        Ok(Ending::Aborted)
    }

    fn start_over(&mut self, cause: &KafkaError) -> Result<()> {
        warn!(%cause, "a transaction failed; replacing the producer");
        self.is_initialized = false;
        self.sender = self.outlet.replace()?;
        self.runner = start_runner(self.sender.clone(), &self.postbox)?;
        Ok(())
    }
}

fn start_runner(sender: Arc<Sender>, postbox: &Postbox) -> Result<Worker<Errand>> {
    Worker::spawn("errands", postbox, move |errands: &Receiver<Errand>, _| {
        errands.iter().for_each(|errand| errand(&sender));
        Ok(())
    })
}
