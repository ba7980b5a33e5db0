//! A thread for each route that parks records, so that nobody else waits for the disk.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tourbillon::Scheduler;

use crate::consumer::Event;
use crate::consumer::machine::{Chore, StoreError};
use crate::consumer::shared::Shared;
use crate::{Error, Result};

pub(super) struct Disk {
    chores: Sender<Chore>,
    thread: JoinHandle<()>,
}

struct Worker {
    route: usize,
    scheduler: Scheduler,
    shared: Arc<Shared>,
}

impl Disk {
    pub fn start(route: usize, scheduler: Scheduler, shared: &Arc<Shared>) -> Result<Self> {
        let (chores, inbox) = mpsc::channel();
        let shared = Arc::clone(shared);
        let worker = Worker {
            route,
            scheduler,
            shared,
        };
        let thread = thread::Builder::new().name("tourbillon-parking".into());
        let thread = thread
            .spawn(move || worker.run(&inbox))
            .map_err(Error::Thread)?;
        Ok(Self { chores, thread })
    }

    pub fn send(&self, chore: Chore) {
        // The thread ends before this sender only if it panicked, which was printed.
        let _ = self.chores.send(chore);
    }

    /// Waits until all chores are done and the scheduler is let go.
    pub fn finish(self) {
        drop(self.chores);
        let _ = self.thread.join();
    }
}

impl Worker {
    fn run(self, inbox: &Receiver<Chore>) {
        loop {
            let wait = self.hand_in_due().unwrap_or(Duration::MAX);
            match inbox.recv_timeout(wait.min(self.shared.max_wait)) {
                Ok(first) => self.apply([first].into_iter().chain(inbox.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// Returns how long until the next record is due, if there is room for it.
    fn hand_in_due(&self) -> Option<Duration> {
        let queue = self.scheduler.queue();
        loop {
            let now_us = (self.shared)
                .with(|machine, now| machine.wants_parked(self.route).then_some(now.wall_us))?;
            match queue.pop(now_us) {
                Ok(Some(lease)) => self
                    .shared
                    .with(|machine, now| machine.handle_parked(self.route, lease, now)),
                Ok(None) => {
                    return Some(Duration::from_micros(
                        queue.next_wake()?.saturating_sub(now_us),
                    ));
                }
                Err(error) => {
                    self.report("read a parked record", &error);
                    return None;
                }
            }
        }
    }

    /// Records that are parked together share one sync.
    fn apply(&self, chores: impl Iterator<Item = Chore>) {
        let queue = self.scheduler.queue();
        let mut unsynced = Vec::new();
        for chore in chores {
            match (chore.ticket(), chore.apply(queue)) {
                (Some(ticket), written) => unsynced.push((ticket, written.map_err(store_error))),
                (None, Err(error)) => self.report("update a parked record", &error),
                (None, Ok(())) => {}
            }
        }
        if unsynced.is_empty() {
            return;
        }
        let synced = queue.sync().map_err(store_error);
        self.shared.with(|machine, now| {
            for (ticket, written) in unsynced {
                machine.handle_stored(ticket, written.and(synced.clone()), now);
            }
        });
    }

    fn report(&self, action: &str, error: &tourbillon::Error) {
        self.shared
            .with(|machine, _| machine.report(Event::trouble(action, error)));
    }
}

fn store_error(error: tourbillon::Error) -> StoreError {
    StoreError {
        cause: error.to_string(),
        record_refused: false,
    }
}
