//! The promises, one to a file. Each sees every [`Fact`] and the [`Ledger`], and never the product.

mod bounds;
mod cancelled;
mod commits;
mod duplicates;
mod early;
mod failures;
mod ledger;
mod liveness;
mod lost;
mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use early::NAME as NEVER_EARLY;
pub use ledger::{Fate, Ledger, Number, Place};

use crate::report::Verdict;
use crate::world::kafka::Partition;

/// Something that was seen to happen.
#[derive(Clone, Copy)]
pub enum Fact<'a> {
    /// The record took this place in line, instead of any that it had.
    Placed(Number, Place),
    /// A consumer's record was written to Kafka.
    Logged {
        number: Number,
        partition: Partition,
        offset: i64,
    },
    /// The product let a record go while its host's clock showed this. A retry has a time of its own.
    HandedOver {
        number: Number,
        clock_us: u64,
        retry_at_us: u64,
    },
    /// A handler finished the record, or it became visible in Kafka.
    Delivered(Number),
    /// The record turned up in this topic, where it does not belong.
    Misrouted(Number, &'static str),
    /// The product asked to commit this offset of a partition that ends at `end`.
    Committing {
        partition: Partition,
        offset: i64,
        end: i64,
    },
    Buffered {
        what: &'static str,
        size: usize,
        bound: usize,
    },
    /// A queue that was opened again holds these records.
    Recovered(&'a BTreeSet<Number>),
    /// A queue that was opened again is in no state that it had between two batches.
    Garbled,
    /// The run is over, and a disk or Kafka still holds these records.
    Ended(&'a BTreeSet<Number>),
    /// The product panicked, or returned an error that no fault explains.
    Failed(&'a str),
}

trait Check {
    fn name(&self) -> &'static str;

    /// Whether this fact shows that the run puts the promise to the test.
    fn applies(&self, _: Fact<'_>, _: &Ledger) -> bool {
        true
    }

    /// Says what is wrong, if the fact breaks the promise. The ledger is as it was before the fact.
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String>;
}

/// The ledger, and every check with its verdict so far.
pub struct Audit {
    pub ledger: Ledger,
    checks: Checks,
    verdicts: Vec<Verdict>,
}

/// Those that have a memory.
#[derive(Default)]
struct Checks {
    order: order::Order,
    commits: commits::Commits,
}

impl Checks {
    /// All from `World::observe` to each check is inlined, so that a fact costs nothing in the
    /// checks that ignore it.
    #[inline(always)]
    fn each(&mut self, mut visit: impl FnMut(&mut dyn Check)) {
        visit(&mut early::Early);
        visit(&mut lost::Lost);
        visit(&mut cancelled::Cancelled);
        visit(&mut self.order);
        visit(&mut duplicates::Duplicates);
        visit(&mut self.commits);
        visit(&mut bounds::Bounds);
        visit(&mut liveness::Liveness);
        visit(&mut failures::Failures);
    }
}

impl Audit {
    /// With room for so many records, since growing the ledger is a large part of a long run.
    pub fn new(records: usize) -> Self {
        let (mut checks, mut verdicts) = (Checks::default(), Vec::new());
        checks.each(|check| verdicts.push(Verdict::passed(check.name())));
        Self {
            ledger: Ledger::with_capacity(records),
            checks,
            verdicts,
        }
    }

    #[inline(always)]
    pub fn observe(&mut self, now_us: u64, fact: Fact<'_>) {
        let mut index = 0;
        self.checks.each(
            #[inline(always)]
            |check| {
                let verdict = &mut self.verdicts[index];
                verdict.applies |= check.applies(fact, &self.ledger);
                if let Err(what) = check.observe(fact, &self.ledger) {
                    verdict.fail(now_us, &what);
                }
                index += 1;
            },
        );
        match fact {
            Fact::Placed(number, place) => self.ledger.entries[number].set_place(Some(place)),
            Fact::Delivered(number) => self.ledger.count_delivery(number, now_us),
            _ => {}
        }
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        self.verdicts.clone()
    }
}

impl crate::world::World {
    #[inline(always)]
    pub fn observe(&mut self, fact: Fact<'_>) {
        self.audit.observe(self.time.now_us(), fact);
    }

    /// The first hand-over of a record, or one that is no retry.
    pub fn hand_over(&mut self, number: Number, clock_us: u64) {
        let retry_at_us = 0;
        self.observe(Fact::HandedOver {
            number,
            clock_us,
            retry_at_us,
        });
    }
}
