//! Which repeats a relay without transactions is allowed, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::{input, state};
use crate::checks::Number;
use crate::rigs::number_in;
use crate::world::World;
use crate::world::kafka::MemberId;

#[derive(Default)]
pub struct Mishaps {
    /// By host: its seat, and the partitions that it believes it owns.
    claims: BTreeMap<usize, (Option<MemberId>, Vec<i32>)>,
    /// Hosts that may still write for a partition that has moved on, and the input offset up to
    /// which that has been excused.
    zombies: BTreeMap<(usize, i32), i64>,
    sent: BTreeSet<Number>,
}

impl Mishaps {
    pub fn note_claim(&mut self, host: usize, member: Option<MemberId>, partitions: Vec<i32>) {
        self.claims.insert(host, (member, partitions));
    }

    /// What a zombie sends, the new owner sends too.
    pub fn note_sent(&mut self, world: &mut World, host: usize, number: Number) {
        self.sent.insert(number);
        if self.zombies.keys().any(|&(zombie, _)| zombie == host) {
            world.audit.ledger.excuse([number]);
        }
    }

    /// The host has lost track of its work. The next owner repeats what was sent and has no
    /// tombstone, and reads the input again from the last progress.
    pub fn interrupt(&self, world: &mut World, host: usize) {
        for &partition in self.claims.get(&host).iter().flat_map(|claim| &claim.1) {
            let stored = world.kafka.log(state(partition)).latest().into_values();
            let stored = stored.filter_map(|record| number_in(record.message.encoded()));
            let unburied: Vec<_> = stored.filter(|n| self.sent.contains(n)).collect();
            world.audit.ledger.excuse(unburied);
            excuse_input(world, partition, committed(world, partition));
        }
    }

    pub fn evict(&mut self, world: &mut World, member: MemberId) {
        let mut claims = self.claims.iter();
        if let Some((&host, _)) = claims.find(|(_, claim)| claim.0 == Some(member)) {
            self.outlive(world, host);
        }
    }

    /// The host's partitions may move on while it still writes.
    pub fn outlive(&mut self, world: &mut World, host: usize) {
        self.interrupt(world, host);
        for &partition in self.claims.get(&host).iter().flat_map(|claim| &claim.1) {
            let from = committed(world, partition);
            self.zombies.entry((host, partition)).or_insert(from);
        }
    }

    /// A zombie's late writes can bring a record back twice: its state record undoes a tombstone,
    /// and its progress record rewinds the input.
    pub fn excuse_zombies(&mut self, world: &mut World) {
        for (&(_, partition), to) in &mut self.zombies {
            let from = std::mem::replace(to, world.kafka.log(input(partition)).stable_end());
            (0..2).for_each(|_| excuse_input(world, partition, from));
        }
    }

    /// Those that a zombie may still write for.
    pub fn haunted_partitions(&self) -> impl Iterator<Item = i32> {
        self.zombies.keys().map(|&(_, partition)| partition)
    }

    /// The host writes nothing more for partitions that it does not own.
    pub fn lay_to_rest(&mut self, host: usize) {
        self.zombies.retain(|&(zombie, _), _| zombie != host);
    }

    pub fn forget(&mut self, host: usize) {
        self.lay_to_rest(host);
        self.claims.remove(&host);
    }
}

/// The group's offset follows the progress record, so it is never ahead of it.
fn committed(world: &World, partition: i32) -> i64 {
    world.kafka.committed(input(partition)).unwrap_or(0)
}

fn excuse_input(world: &mut World, partition: i32, from: i64) {
    let records = world.kafka.log(input(partition)).read(from);
    let numbers = records.filter_map(|record| number_in(record.message.encoded()));
    world.audit.ledger.excuse(numbers);
}
