//! What the twins must agree on. How many records repeat depends on timing, so that is left out.

use std::collections::BTreeSet;

use tourbillon_sim::Run;

use crate::journal::{Deed, Line};
use crate::setup::PARTITIONS;

#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    delivered: u64,
    early: u64,
    is_in_order: bool,
    pub has_repeats: bool,
}

impl Outcome {
    pub fn simulated(run: &Run) -> Self {
        assert!(run.has_passed(), "{run}");
        Self {
            delivered: run.counts.delivered,
            early: run.counts.early,
            is_in_order: true,
            has_repeats: run.counts.duplicated > 0,
        }
    }

    pub fn real(lines: &[Line]) -> Self {
        let count = |deed| lines.iter().filter(|line| line.deed == deed).count();
        let mut delivered = BTreeSet::new();
        let mut is_in_order = true;
        for line in lines.iter().filter(|line| line.deed == Deed::Handled) {
            let ahead = line.number.checked_sub(PARTITIONS);
            is_in_order &= ahead.is_none_or(|ahead| delivered.contains(&ahead));
            delivered.insert(line.number);
        }
        Self {
            delivered: delivered.len() as u64,
            early: count(Deed::GotEarly) as u64,
            is_in_order,
            has_repeats: count(Deed::Handled) > delivered.len(),
        }
    }
}
