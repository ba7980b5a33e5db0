//! The application's handlers: how long they take, and which records they fail on.

use std::collections::BTreeMap;

use tourbillon::RetryPolicy;
use tourbillon_kafka::consumer::{HandlerError, HandlerResult, Record};
use tourbillon_kafka::machines::consumer::{Handout, Shape};

use crate::checks::{Fact, Number};
use crate::rigs::payload::number_of;
use crate::world::{Host, World, micros};

/// How often a record fails at most before it succeeds.
const MOST_FAILURES: usize = 4;

#[derive(Clone, Copy)]
pub struct Handling {
    /// `Batch` takes a handout as a whole. The others take it record by record.
    pub shape: Shape,
    /// One record in this many fails its first attempts.
    pub fails_one_in: Option<usize>,
    /// One record in this many fails for good. Every route then needs a dead-letter topic.
    pub poisoned_one_in: Option<usize>,
    /// One call in this many hangs, and for how long.
    pub hangs: Option<(u32, u64)>,
    /// How long the revocation and shutdown hooks take.
    pub hook_us: u64,
}

impl Handling {
    /// The longest that the failing ones among so many records wait for retries, one after another.
    pub fn retry_waits_us(&self, records: u64, retry: &RetryPolicy) -> u64 {
        let failing = (self.fails_one_in).map_or(0, |one_in| records.div_ceil(one_in as u64));
        let waits = (1..=MOST_FAILURES as u32).filter_map(|failure| retry.delay(failure, u64::MAX));
        failing * micros(waits.sum())
    }
}

impl Default for Handling {
    fn default() -> Self {
        Self {
            shape: Shape::Slice,
            fails_one_in: None,
            poisoned_one_in: None,
            hangs: None,
            hook_us: 0,
        }
    }
}

/// The handler's code, which all members share.
pub struct Handler {
    pub handling: Handling,
    failures: BTreeMap<Number, usize>,
}

/// A handler thread with a handout.
pub struct Work {
    pub handout: Handout,
    pub failed: Vec<Number>,
    /// The records of the call that is under way, and when it returns.
    pub call: Vec<Number>,
    returns_us: u64,
}

impl Handler {
    pub fn new(handling: Handling) -> Self {
        let failures = BTreeMap::new();
        Self { handling, failures }
    }

    fn time_us(&self, records: usize, world: &mut World) -> u64 {
        match self.handling.hangs {
            Some((one_in, hang_us)) if world.one_in(one_in) => hang_us,
            _ => world.about(world.settings.handler_us) * records as u64,
        }
    }

    fn result(&mut self, number: Number) -> HandlerResult {
        let is_picked = |one_in: Option<usize>| one_in.is_some_and(|n| number % n == n / 2);
        if is_picked(self.handling.poisoned_one_in) {
            return Err(HandlerError::permanent("poisoned"));
        }
        if is_picked(self.handling.fails_one_in) {
            let failures = self.failures.entry(number).or_default();
            if *failures <= number % MOST_FAILURES {
                *failures += 1;
                return Err("not yet".into());
            }
        }
        Ok(())
    }
}

impl Work {
    pub fn new(handout: Handout) -> Self {
        Self {
            handout,
            failed: Vec::new(),
            call: Vec::new(),
            returns_us: 0,
        }
    }

    /// Returns whether the handout is finished.
    pub fn step(&mut self, handler: &mut Handler, world: &mut World, host: &Host) -> bool {
        let is_whole = handler.handling.shape == Shape::Batch;
        while world.reached(self.returns_us) {
            if !self.call.is_empty() {
                let result = self
                    .call
                    .iter()
                    .try_for_each(|&number| handler.result(number));
                match result {
                    Ok(()) => self
                        .call
                        .drain(..)
                        .for_each(|n| world.observe(Fact::Delivered(n))),
                    Err(_) => self.failed.append(&mut self.call),
                }
                if is_whole {
                    self.handout.finish(result);
                    return true;
                }
                self.handout.finish_record(result);
            }
            match is_whole {
                true => self.call.extend(self.handout.records().iter().map(number)),
                false => self.call.extend(self.handout.next_record().map(number)),
            }
            if self.call.is_empty() {
                return true;
            }
            for &number in &self.call {
                world.audit.ledger.measure_lag(number, world.clock_us(host));
            }
            self.returns_us = world.now_us() + handler.time_us(self.call.len(), world);
        }
        false
    }
}

pub fn number(record: &Record) -> Number {
    number_of(record.value().unwrap_or_default())
}
