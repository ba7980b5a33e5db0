//! The races. Each runs the same code around every entrant, and checks what comes out.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::laps::{Laps, Watch};
use super::workload::Workload;
use crate::frame::format_count;

/// A timer structure. Times are microseconds from when it was made.
pub trait Timers {
    type Key;

    /// Makes one for at most `capacity` pending timers, none longer than `longest_us`.
    fn new(capacity: usize, longest_us: u64) -> Result<Self>
    where
        Self: Sized;

    fn insert(&mut self, deadline_us: u64, id: u64) -> Self::Key;

    fn cancel(&mut self, key: Self::Key);

    /// Gives up the right to cancel.
    fn forget(&mut self, _key: Self::Key) {}

    /// When it wants to be polled next. Only asked while timers are pending.
    fn next_wake_us(&mut self) -> Option<u64>;

    /// Calls `fire` with the id of each timer that is due.
    fn poll(&mut self, now_us: u64, fire: impl FnMut(u64));
}

#[derive(Clone, Copy)]
pub enum Race {
    /// Insert all, cancel some in random order, let the rest expire. Gives the time per timer.
    FillAndDrain,
    /// The same, giving the most processor time between two results.
    LongestCall,
    /// Insert this many and let them expire, over and over.
    Refill(usize),
    /// Keep this many pending: each that expires is replaced.
    Steady(usize),
}

impl Race {
    pub fn describe(self, workload: &Workload) -> String {
        let count = |pending| format_count(pending as f64);
        match self {
            Self::FillAndDrain => format!("Wheel, each of {workload}"),
            Self::LongestCall => format!("Wheel, longest call, {workload}"),
            Self::Refill(pending) => format!("Wheel, {} timers, fill and drain", count(pending)),
            Self::Steady(pending) => format!("Wheel, {} timers, steady state", count(pending)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Entrant {
    pub name: &'static str,
    run: fn(Race, &Workload) -> Result<f64>,
}

impl Entrant {
    pub const fn of<S: Timers>(name: &'static str) -> Self {
        let run = run::<S>;
        Self { name, run }
    }

    /// Gives the race's figure in nanoseconds.
    pub fn run(&self, race: Race, workload: &Workload) -> Result<f64> {
        (self.run)(race, workload).context(self.name)
    }
}

fn run<S: Timers>(race: Race, workload: &Workload) -> Result<f64> {
    let took = match race {
        Race::FillAndDrain => fill_and_drain::<S>(workload, &mut ())?,
        Race::Refill(pending) => refill::<S>(workload, pending)?,
        Race::Steady(pending) => steady::<S>(workload, pending)?,
        Race::LongestCall => {
            let mut laps = Laps::new();
            fill_and_drain::<S>(workload, &mut laps)?;
            return Ok(laps.longest.as_nanos() as f64);
        }
    };
    Ok(took.as_nanos() as f64 / workload.delays_us.len() as f64)
}

fn fill_and_drain<S: Timers>(workload: &Workload, watch: &mut impl Watch) -> Result<Duration> {
    let count = workload.delays_us.len();
    let mut doomed = vec![false; count];
    doomed[..count * workload.cancelled_percent / 100].fill(true);
    Rng::with_seed(2).shuffle(&mut doomed);
    let survivors = (0..).zip(&doomed).filter(|(_, doomed)| !**doomed);
    let expected = Tally::of(survivors.map(|(id, _)| id));
    let mut keys = touched_vec(count);

    let start = Instant::now();
    let mut timers = S::new(count, workload.longest_us)?;
    watch.restart();
    for (id, &deadline_us) in (0..).zip(&workload.delays_us) {
        let key = timers.insert(deadline_us, id);
        match workload.cancelled_percent {
            0 => timers.forget(key),
            _ => keys.push(key),
        }
        watch.lap();
    }
    let inserting = start.elapsed();

    let mut to_cancel = touched_vec(count);
    for (key, doomed) in keys.into_iter().zip(doomed) {
        if doomed {
            to_cancel.push(key);
        } else {
            timers.forget(key);
        }
    }
    Rng::with_seed(3).shuffle(&mut to_cancel);

    let start = Instant::now();
    watch.restart();
    for key in to_cancel.drain(..) {
        timers.cancel(key);
        watch.lap();
    }
    let (mut fired, mut now_us) = (Tally::default(), 0);
    while fired.count < expected.count {
        // Everyone is polled on whole milliseconds, as the coarsest entrants must be.
        let wake_us = timers.next_wake_us().context("it lost timers")?;
        now_us = wake_us.max(now_us + 1).next_multiple_of(1_000);
        timers.poll(now_us, |id| {
            fired.add(id);
            watch.lap();
        });
        watch.lap();
    }
    let took = inserting + start.elapsed();
    ensure!(fired == expected, "it fired the wrong timers");
    Ok(took)
}

/// An empty vector whose page faults are over, since they would be charged to the entrant.
fn touched_vec<T>(capacity: usize) -> Vec<T> {
    let mut vec = Vec::with_capacity(capacity);
    black_box(vec.spare_capacity_mut()).fill_with(MaybeUninit::zeroed);
    black_box(vec)
}

fn refill<S: Timers>(workload: &Workload, pending: usize) -> Result<Duration> {
    let start = Instant::now();
    let mut timers = S::new(pending, workload.longest_us)?;
    let (mut fired, mut now_us, mut id) = (Tally::default(), 0, 0);
    for delays_us in workload.delays_us.chunks(pending) {
        for delay_us in delays_us {
            let key = timers.insert(now_us + delay_us, id);
            timers.forget(key);
            id += 1;
        }
        while fired.count < id {
            now_us = timers.next_wake_us().context("it lost timers")?;
            timers.poll(now_us, |id| fired.add(id));
        }
    }
    let took = start.elapsed();
    ensure!(fired == Tally::of(0..id), "it fired the wrong timers");
    Ok(took)
}

fn steady<S: Timers>(workload: &Workload, pending: usize) -> Result<Duration> {
    let start = Instant::now();
    let mut timers = S::new(pending, workload.longest_us)?;
    let (mut fired, mut now_us) = (Tally::default(), 0);
    for (id, delay_us) in (0..).zip(&workload.delays_us) {
        while id - fired.count >= pending as u64 {
            now_us = timers.next_wake_us().context("it lost timers")?;
            timers.poll(now_us, |id| fired.add(id));
        }
        let key = timers.insert(now_us + delay_us, id);
        timers.forget(key);
    }
    let took = start.elapsed();
    timers.poll(now_us + 2 * workload.longest_us, |id| fired.add(id));
    let expected = Tally::of(0..workload.delays_us.len() as u64);
    ensure!(fired == expected, "it fired the wrong timers");
    Ok(took)
}

/// Stands for a set of ids, at a cost that does not disturb the race.
#[derive(Default, PartialEq)]
struct Tally {
    count: u64,
    sum: u64,
}

impl Tally {
    fn of(ids: impl Iterator<Item = u64>) -> Self {
        let mut tally = Self::default();
        ids.for_each(|id| tally.add(id));
        tally
    }

    fn add(&mut self, id: u64) {
        self.count += 1;
        self.sum += id;
    }
}
