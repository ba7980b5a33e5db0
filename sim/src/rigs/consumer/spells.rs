//! Who has handed over what since they were given a partition, to tell which repeats are allowed.

use std::collections::BTreeMap;

use crate::checks::Number;
use crate::rigs::topics::Topics;
use crate::world::World;
use crate::world::kafka::{MemberId, Partition};

/// A host's index, and a partition that it believes it owns.
pub type Claim = (usize, Partition);

pub struct Spell {
    pub member: MemberId,
    from: i64,
    handed_over_to: i64,
    is_broken: bool,
}

#[derive(Default)]
pub struct Spells(BTreeMap<Claim, Spell>);

impl Spells {
    pub fn begin(&mut self, claim: Claim, member: MemberId, from: i64) {
        let spell = Spell {
            member,
            from,
            handed_over_to: from,
            is_broken: false,
        };
        self.0.insert(claim, spell);
    }

    /// What a member hands over after it has been thrown out may come twice.
    pub fn hand_over(&mut self, world: &mut World, claim: Claim, offset: i64, number: Number) {
        if let Some(spell) = self.0.get_mut(&claim) {
            spell.handed_over_to = spell.handed_over_to.max(offset + 1);
            world.audit.ledger.excuse(spell.is_broken.then_some(number));
        }
    }

    /// Excuses one repeat of all that these spells have handed over and not committed.
    pub fn break_off(
        &mut self,
        world: &mut World,
        topics: &Topics,
        test: impl Fn(Claim, &Spell) -> bool,
    ) {
        for (&claim, spell) in &mut self.0 {
            if test(claim, spell) && !std::mem::replace(&mut spell.is_broken, true) {
                let from = spell.from.max(world.kafka.committed(claim.1).unwrap_or(0));
                let uncommitted = topics.between(claim.1, from, spell.handed_over_to);
                world.audit.ledger.excuse(uncommitted.iter().copied());
            }
        }
    }

    pub fn forget(&mut self, test: impl Fn(Claim) -> bool) {
        self.0.retain(|&claim, _| !test(claim));
    }
}
