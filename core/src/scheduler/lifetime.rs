//! Starting the scheduler's threads, and stopping them when its last handle goes.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::jobs::{self, Job};
use super::{Shared, background, stream};
use crate::{Error, Result};

/// Handles share this. Threads and deliveries hold only [`Shared`], so they keep nothing open.
pub(super) struct Lifetime {
    pub shared: Arc<Shared>,
    /// `None` once closed.
    running: Mutex<Option<Running>>,
}

struct Running {
    threads: Vec<JoinHandle<()>>,
    _closing: Sender<Infallible>,
    /// These two threads start when async code first needs them.
    jobs: Option<Sender<Job>>,
    is_waking_tasks: bool,
}

impl Running {
    fn spawn(
        &mut self,
        name: &str,
        shared: &Arc<Shared>,
        work: impl FnOnce(&Shared) + Send + 'static,
    ) -> Result<()> {
        let shared = shared.clone();
        self.threads
            .push(background::spawn(name, move || work(&shared))?);
        Ok(())
    }
}

impl Lifetime {
    pub fn start(shared: Arc<Shared>, nudges: Receiver<()>) -> Result<Self> {
        let (sender, closing) = crossbeam_channel::bounded(0);
        let mut running = Running {
            threads: Vec::new(),
            _closing: sender,
            jobs: None,
            is_waking_tasks: false,
        };
        let also_closing = closing.clone();
        running.spawn("tourbillon-sync", &shared, move |shared| {
            background::sync_regularly(shared, &closing);
        })?;
        running.spawn("tourbillon-tidy", &shared, move |shared| {
            background::maintain(shared, &also_closing, &nudges);
        })?;
        Ok(Self {
            shared,
            running: Mutex::new(Some(running)),
        })
    }

    pub fn send_job(&self, job: impl FnOnce() -> Job) -> Result<()> {
        let mut running = self.running.lock();
        let running = running.as_mut().ok_or(Error::Closed)?;
        let jobs = match &running.jobs {
            Some(jobs) => jobs,
            None => {
                let (sender, receiver) = crossbeam_channel::unbounded();
                running.spawn("tourbillon-jobs", &self.shared, move |shared| {
                    jobs::commit_all(shared, &receiver);
                })?;
                running.jobs.insert(sender)
            }
        };
        jobs.send(job()).map_err(|_| Error::Closed)?;
        self.shared.jobs.count_sent();
        Ok(())
    }

    pub fn start_waking_tasks(&self) -> Result<()> {
        let mut running = self.running.lock();
        let running = running.as_mut().ok_or(Error::Closed)?;
        if !running.is_waking_tasks {
            running.spawn("tourbillon-wake", &self.shared, stream::wake_tasks)?;
            running.is_waking_tasks = true;
        }
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        self.shared.closed.store(true, Ordering::SeqCst);
        self.shared.alarm.ring();
        self.shared.tasks.wake_all();
        // Dropping the senders tells the threads to finish.
        let threads = self.running.lock().take().map(|running| running.threads);
        for thread in threads.into_iter().flatten() {
            // One of them is closing if it dropped a task that held the last handle.
            if thread.thread().id() != thread::current().id() && thread.join().is_err() {
                tracing::error!("a background thread panicked");
            }
        }
        self.shared.queue.close()
    }
}

impl Drop for Lifetime {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "cannot close the scheduler cleanly");
        }
    }
}
