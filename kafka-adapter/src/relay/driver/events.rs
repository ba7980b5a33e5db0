//! What the helper threads tell the main one.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use tourbillon::{Alarm, Queue};

use crate::relay::machine::{Outcome, Round, Survey, Tenure, Verdict};
use crate::{Error, Result};

pub(super) enum Event {
    /// The topics exist and are fit for use.
    Prepared,
    /// The input or the state topic is no longer the one that it was.
    Recreated,
    /// What is now wrong with the topics, if anything.
    Fault(Option<String>),
    /// Why Kafka does not answer, or that it does again.
    Outage(Option<String>),
    Cache(Tenure, Arc<Queue>),
    Damaged(i32),
    Survey(Tenure, Survey),
    InputEnd(Tenure, i64),
    Topic(Arc<str>, Verdict),
    Outcome(Round, Outcome),
    /// A transaction failed so badly that the producer had to be replaced. Commits before it may
    /// have been undone, which a take-over finds out.
    ProducerReplaced,
    Fatal(Error),
}

#[derive(Clone)]
pub(super) struct Postbox {
    events: Sender<Event>,
    alarm: Alarm,
}

impl Postbox {
    pub fn new(alarm: Alarm) -> (Self, Receiver<Event>) {
        let (events, inbox) = mpsc::channel();
        (Self { events, alarm }, inbox)
    }

    pub fn post(&self, event: Event) {
        // It fails only when the relay is stopping.
        let _ = self.events.send(event);
        self.alarm.ring();
    }
}

/// A thread that takes orders, and ends when it can get no more.
pub(super) struct Worker<T> {
    pub orders: Sender<T>,
    thread: JoinHandle<()>,
}

impl<T: Send + 'static> Worker<T> {
    /// An error that `work` returns ends the relay.
    pub fn spawn(
        name: &str,
        postbox: &Postbox,
        work: impl FnOnce(&Receiver<T>, &Postbox) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (orders, inbox) = mpsc::channel();
        let postbox = postbox.clone();
        let run = move || {
            if let Err(error) = work(&inbox, &postbox) {
                postbox.post(Event::Fatal(error));
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        let thread = thread.map_err(Error::Thread)?;
        Ok(Self { orders, thread })
    }

    pub fn order(&self, order: T) {
        // It fails only when the thread has ended, and has said why.
        let _ = self.orders.send(order);
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn dismiss(self) -> JoinHandle<()> {
        self.thread
    }
}

/// Waits up to `patience` for an order, and returns all that have come. `None` once dismissed.
pub(super) fn next_orders<T>(
    orders: &Receiver<T>,
    patience: std::time::Duration,
) -> Option<Vec<T>> {
    match orders.recv_timeout(patience) {
        Ok(first) => Some([first].into_iter().chain(orders.try_iter()).collect()),
        Err(mpsc::RecvTimeoutError::Timeout) => Some(Vec::new()),
        Err(mpsc::RecvTimeoutError::Disconnected) => None,
    }
}
