//! A sender that keeps to its plan, and a receiver, each noting what it sees.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tourbillon::{Scheduler, from_micros};

use super::audit::{Sighting, digest};
use super::bars::Bars;
use crate::clock::{now_ns, now_us, sleep_until};
use crate::workload::{Payloads, SECOND_US};

/// The longest that a record waits for others to share its batch.
const GATHER_US: u64 = 5_000;
/// A sender that is behind catches up with batches up to this many times the usual size.
const CATCH_UP: usize = 4;
/// A record that is this late, with the receiver idle, is lost.
const PATIENCE: Duration = Duration::from_secs(1);
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// Record `n` is planned for `n / per_second` after the start, and its delay counts from then.
pub struct Traffic {
    pub per_second: u64,
    pub delays_us: Vec<u64>,
    pub payloads: Payloads,
}

pub struct Sent {
    pub records: Vec<Sighting>,
    pub elapsed: Duration,
    /// The part of `elapsed` that was spent in the scheduler.
    pub busy: Duration,
}

#[derive(Default)]
struct Progress {
    sent: AtomicUsize,
    received: AtomicUsize,
    /// Set once no more can be due: the last deadline has passed, or a thread has failed.
    over: AtomicBool,
}

impl Traffic {
    pub fn through(&self, scheduler: &Scheduler) -> Result<(Sent, Vec<Sighting>)> {
        let progress = Progress::default();
        // Touched now, so that no page fault counts as lag.
        let blank = Sighting {
            id: u64::MAX,
            deadline_us: 0,
            digest: 0,
            at_ns: 0,
        };
        let mut received = vec![blank; self.delays_us.len()];
        received.clear();
        let deadlines_us = (0..self.delays_us.len()).map(|index| self.due_after_us(index));
        let length_us = deadlines_us.max().unwrap_or(0);
        let start_us = now_us();
        let sent = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                let sent = self.send(scheduler, start_us, &progress);
                sent.inspect_err(|_| progress.over.store(true, Release))
            });
            let receiver =
                scope.spawn(|| receive(scheduler, &mut received, self.delays_us.len(), &progress));
            let mut bars = Bars::new(self.delays_us.len());
            while !receiver.is_finished() {
                thread::sleep(REDRAW_EVERY);
                bars.show([&progress.sent, &progress.received].map(|count| count.load(Relaxed)));
                if sender.is_finished() && now_us() > start_us + length_us {
                    progress.over.store(true, Release);
                }
            }
            progress.over.store(true, Release);
            receiver.join().expect("the receiver panicked")?;
            sender.join().expect("the sender panicked")
        })?;
        Ok((sent, received))
    }

    fn planned_after_us(&self, index: usize) -> u64 {
        index as u64 * SECOND_US / self.per_second
    }

    fn due_after_us(&self, index: usize) -> u64 {
        self.planned_after_us(index) + self.delays_us[index]
    }

    fn send(&self, scheduler: &Scheduler, start_us: u64, progress: &Progress) -> Result<Sent> {
        let count = self.delays_us.len();
        let most = self.payloads.per_batch();
        let usual = ((self.per_second * GATHER_US / SECOND_US) as usize).clamp(1, most);
        let mut records = Vec::with_capacity(count);
        let (start, mut busy) = (Instant::now(), Duration::ZERO);
        while records.len() < count && !progress.over.load(Acquire) {
            let first = records.len();
            sleep_until(start_us + self.planned_after_us(count.min(first + usual)));
            let planned = now_us()
                .saturating_sub(start_us)
                .saturating_mul(self.per_second)
                / SECOND_US;
            let end = (planned as usize)
                .clamp(first + usual, first + CATCH_UP * most)
                .min(count);
            let batch = (first..end).map(|index| {
                (
                    start_us + self.due_after_us(index),
                    self.payloads.get(index),
                )
            });

            let called = Instant::now();
            let ids = scheduler.schedule_batch(
                batch
                    .clone()
                    .map(|(due_us, payload)| (from_micros(due_us), payload)),
            )?;
            busy += called.elapsed();

            let at_ns = now_ns();
            records.extend(
                ids.iter()
                    .zip(batch)
                    .map(|(id, (deadline_us, payload))| Sighting {
                        id: id.to_u64(),
                        deadline_us,
                        digest: digest(payload),
                        at_ns,
                    }),
            );
            progress.sent.store(end, Relaxed);
        }
        Ok(Sent {
            records,
            elapsed: start.elapsed(),
            busy,
        })
    }
}

fn receive(
    scheduler: &Scheduler,
    records: &mut Vec<Sighting>,
    count: usize,
    progress: &Progress,
) -> Result<()> {
    while records.len() < count {
        let was_over = progress.over.load(Acquire);
        match scheduler.recv_timeout(PATIENCE)? {
            Some(delivery) => {
                let at_ns = now_ns();
                records.push(Sighting {
                    id: delivery.id().to_u64(),
                    deadline_us: delivery.deadline_us(),
                    digest: digest(delivery.payload()),
                    at_ns,
                });
                delivery.ack()?;
                progress.received.store(records.len(), Relaxed);
            }
            None if was_over => break,
            None => {}
        }
    }
    Ok(())
}
