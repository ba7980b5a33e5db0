//! No record is first delivered while one ahead of it in its line is still owed.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::{Check, Fact, Ledger, Number, Place};

type Ranked = ((u64, u64), Number);

/// A priority queue that is cheap for records that join in order, as a partition's do.
#[derive(Default)]
struct Line {
    in_order: VecDeque<Ranked>,
    others: BTreeSet<Ranked>,
}

#[derive(Default)]
pub struct Order {
    /// Records that have left a line are dropped when they reach its front.
    lines: HashMap<usize, Line>,
}

impl Check for Order {
    fn name(&self) -> &'static str {
        "order holds"
    }

    fn applies(&self, fact: Fact<'_>, _: &Ledger) -> bool {
        matches!(fact, Fact::Placed(..))
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        match fact {
            Fact::Placed(number, Place { line, rank }) => {
                self.lines.entry(line).or_default().push((rank, number));
                Ok(())
            }
            Fact::Delivered(number) if ledger.entries[number].deliveries() == 0 => {
                let place = ledger.entries[number].place();
                match place.and_then(|place| self.ahead_of(place, ledger)) {
                    Some(ahead) => Err(format!("record {number} overtook record {ahead}")),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

impl Order {
    fn ahead_of(&mut self, place: Place, ledger: &Ledger) -> Option<Number> {
        let has_left = |&(rank, number): &Ranked| {
            let entry = &ledger.entries[number];
            !entry.is_outstanding() || entry.place() != Some(Place { rank, ..place })
        };
        let (rank, number) = self.lines.get_mut(&place.line)?.first(has_left)?;
        (rank < place.rank).then_some(number)
    }
}

impl Line {
    fn push(&mut self, record: Ranked) {
        match self.in_order.back() {
            Some(&last) if record < last => drop(self.others.insert(record)),
            _ => self.in_order.push_back(record),
        }
    }

    fn first(&mut self, has_left: impl Fn(&Ranked) -> bool) -> Option<Ranked> {
        while self
            .in_order
            .pop_front_if(|first| has_left(first))
            .is_some()
        {}
        while self.others.first().is_some_and(&has_left) {
            self.others.pop_first();
        }
        let firsts = self.in_order.front().into_iter().chain(self.others.first());
        firsts.min().copied()
    }
}
