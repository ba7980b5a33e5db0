//! Random work against a map that does the same thing the slow way.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tourbillon::{Batch, Found, Id, Lease, Record};

use crate::{Rig, small_segments};

#[derive(Clone, Debug)]
enum Change {
    Schedule {
        key: Option<u8>,
        deadline_us: u64,
        size: usize,
    },
    Reschedule(Index, u64),
    Cancel(Index),
    CancelKey(u8),
    Ack(Index),
    Checkpoint(u8),
}

#[derive(Clone, Debug)]
enum Step {
    Commit(Vec<Change>),
    Pop { now_us: u64, max: usize },
    Ack(Index),
    Release(Index),
    Retry(Index, u64),
    Maintain,
    CompactEverything,
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    // Few deadlines and keys, so that they clash.
    let (time, key, pick) = (|| 0..12u64, || 0..6u8, any::<Index>);
    let change = prop_oneof![
        6 => (proptest::option::of(key()), time(), 0..700usize)
            .prop_map(|(key, deadline_us, size)| Change::Schedule { key, deadline_us, size }),
        2 => (pick(), time()).prop_map(|(id, us)| Change::Reschedule(id, us)),
        1 => pick().prop_map(Change::Cancel),
        1 => key().prop_map(Change::CancelKey),
        1 => pick().prop_map(Change::Ack),
        1 => key().prop_map(Change::Checkpoint),
    ];
    prop_oneof![
        10 => proptest::collection::vec(change, 0..5).prop_map(Step::Commit),
        6 => (time(), 0..4usize).prop_map(|(now_us, max)| Step::Pop { now_us, max }),
        3 => pick().prop_map(Step::Ack),
        3 => pick().prop_map(Step::Release),
        3 => (pick(), time()).prop_map(|(lease, us)| Step::Retry(lease, us)),
        3 => Just(Step::Maintain),
        1 => Just(Step::CompactEverything),
        1 => Just(Step::Reopen),
    ]
}

#[derive(Clone, Debug, PartialEq)]
struct Facts {
    key: Option<Vec<u8>>,
    payload: Vec<u8>,
    deadline_us: u64,
    attempt: u32,
}

fn facts(record: &Record) -> Facts {
    Facts {
        key: record.key().map(Vec::from),
        payload: record.payload().into(),
        deadline_us: record.deadline_us(),
        attempt: record.attempt(),
    }
}

#[derive(Debug)]
struct Entry {
    facts: Facts,
    arrival: u64,
    /// Which of the model's leases holds it.
    held_by: Option<usize>,
}

#[derive(Default)]
struct Model {
    entries: BTreeMap<Id, Entry>,
    checkpoint: Option<Vec<u8>>,
    arrivals: u64,
    /// All that were ever given out, so that stale ones get used too.
    ids: Vec<Id>,
    leases: Vec<Lease>,
}

/// One of the latest few, which are the likeliest to be live.
fn recent(pick: Index, len: usize) -> Option<usize> {
    (len > 0).then(|| len - 1 - pick.index(len.min(8)))
}

fn met(entry: Option<&Entry>) -> Found {
    entry.map_or(Found::Nothing, |entry| {
        entry.held_by.map_or(Found::Pending, |_| Found::InHand)
    })
}

impl Model {
    fn held(&self, lease: usize) -> Option<Id> {
        let id = self.leases[lease].id();
        (self.entries.get(&id)?.held_by == Some(lease)).then_some(id)
    }

    fn remove_key(&mut self, key: u8) -> Found {
        let mut holders = self
            .entries
            .extract_if(.., |_, entry| entry.facts.key == Some(vec![key]));
        met(holders.next().as_ref().map(|(_, entry)| entry))
    }

    fn move_to(&mut self, id: Id, deadline_us: u64, more_attempts: u32) {
        self.arrivals += 1;
        if let Some(entry) = self.entries.get_mut(&id) {
            (entry.arrival, entry.held_by) = (self.arrivals, None);
            entry.facts.deadline_us = deadline_us;
            entry.facts.attempt += more_attempts;
        }
    }

    fn commit(&mut self, rig: &Rig, changes: &[Change]) {
        let ids = self.ids.clone();
        let id = |pick: &Index| recent(*pick, ids.len()).map_or(Id::from_u64(0), |at| ids[at]);
        let lease_count = self.leases.len();
        let payload = |size: usize| vec![size as u8; size];
        let mut batch = Batch::new();
        for change in changes {
            match change {
                Change::Schedule {
                    key: Some(key),
                    deadline_us,
                    size,
                } => batch.schedule_keyed([*key], *deadline_us, payload(*size)),
                Change::Schedule {
                    deadline_us, size, ..
                } => batch.schedule(*deadline_us, payload(*size)),
                Change::Reschedule(pick, us) => batch.reschedule(id(pick), *us),
                Change::Cancel(pick) => batch.cancel(id(pick)),
                Change::CancelKey(key) => batch.cancel_key([*key]),
                Change::Ack(pick) => recent(*pick, lease_count)
                    .into_iter()
                    .for_each(|at| batch.ack(&self.leases[at])),
                Change::Checkpoint(byte) => batch.checkpoint([*byte]),
            }
        }
        let receipt = rig.queue.commit(&mut batch).unwrap();

        let (mut new_ids, mut found) = (receipt.ids(), Vec::new());
        for change in changes {
            match *change {
                Change::Schedule {
                    key,
                    deadline_us,
                    size,
                } => {
                    found.extend(key.map(|key| self.remove_key(key)));
                    let id = new_ids.next().unwrap();
                    assert!(self.ids.last() < Some(&id), "{id} is not new");
                    self.ids.push(id);
                    self.arrivals += 1;
                    let facts = Facts {
                        key: key.map(|key| vec![key]),
                        payload: payload(size),
                        deadline_us,
                        attempt: 1,
                    };
                    self.entries.insert(
                        id,
                        Entry {
                            facts,
                            arrival: self.arrivals,
                            held_by: None,
                        },
                    );
                }
                Change::Reschedule(pick, us) => {
                    found.push(met(self.entries.get(&id(&pick))));
                    self.move_to(id(&pick), us, 0);
                }
                Change::Cancel(pick) => found.push(met(self.entries.remove(&id(&pick)).as_ref())),
                Change::CancelKey(key) => found.push(self.remove_key(key)),
                Change::Ack(pick) => self.ack(recent(pick, lease_count)),
                Change::Checkpoint(byte) => self.checkpoint = Some(vec![byte]),
            }
        }
        assert_eq!((receipt.found(), new_ids.next()), (&found[..], None));
    }

    fn ack(&mut self, lease: Option<usize>) {
        if let Some(id) = lease.and_then(|lease| self.held(lease)) {
            self.entries.remove(&id);
        }
    }

    fn pop(&mut self, rig: &Rig, now_us: u64, max: usize) {
        let mut leases = Vec::new();
        match max {
            1 => leases.extend(rig.queue.pop(now_us).unwrap()),
            _ => rig.queue.pop_many(now_us, max, &mut leases).unwrap(),
        }
        let is_due = |entry: &Entry| entry.held_by.is_none() && entry.facts.deadline_us <= now_us;
        let mut due: Vec<_> = self
            .entries
            .iter_mut()
            .filter(|(_, entry)| is_due(entry))
            .collect();
        due.sort_by_key(|(_, entry)| (entry.facts.deadline_us, entry.arrival));
        assert_eq!(leases.len(), due.len().min(max));
        for (lease, (id, entry)) in leases.into_iter().zip(due) {
            assert_eq!((lease.id(), &facts(&lease)), (*id, &entry.facts));
            entry.held_by = Some(self.leases.len());
            self.leases.push(lease);
        }
    }

    fn take(&mut self, rig: &mut Rig, step: &Step) {
        let lease = match step {
            Step::Ack(pick) | Step::Release(pick) | Step::Retry(pick, _) => {
                recent(*pick, self.leases.len())
            }
            _ => None,
        };
        let held = lease.and_then(|lease| self.held(lease));
        match (step, lease.map(|at| &self.leases[at])) {
            (Step::Commit(changes), _) => self.commit(rig, changes),
            (Step::Pop { now_us, max }, _) => self.pop(rig, *now_us, *max),
            (Step::Ack(_), Some(real)) => {
                rig.queue.ack(real).unwrap();
                self.ack(lease);
            }
            (Step::Release(_), Some(real)) => {
                rig.queue.release(real).unwrap();
                held.inspect(|id| self.entries.get_mut(id).unwrap().held_by = None);
            }
            (Step::Retry(_, us), Some(real)) => {
                rig.queue.retry_at(real, *us).unwrap();
                held.inspect(|&id| self.move_to(id, *us, 1));
            }
            (Step::Maintain, _) => drop(rig.queue.maintain().unwrap()),
            (Step::CompactEverything, _) => rig.compact_everything(),
            (Step::Reopen, _) => {
                rig.reopen();
                self.entries
                    .values_mut()
                    .for_each(|entry| entry.held_by = None);
            }
            (_, None) => {}
        }
    }

    fn compare(&self, rig: &Rig) {
        let listed = rig
            .queue
            .records()
            .map(Result::unwrap)
            .map(|r| (r.id(), facts(&r)));
        assert!(
            listed.eq(self
                .entries
                .iter()
                .map(|(id, entry)| (*id, entry.facts.clone())))
        );
        for key in 0..6 {
            let holder = self
                .entries
                .iter()
                .find(|(_, entry)| entry.facts.key == Some(vec![key]));
            let found = rig.queue.get_by_key([key]).unwrap();
            assert_eq!(found.map(|record| record.id()), holder.map(|(id, _)| *id));
        }
        let waiting = || {
            self.entries
                .values()
                .filter(|entry| entry.held_by.is_none())
        };
        if let Some(first_us) = waiting().map(|entry| entry.facts.deadline_us).min() {
            assert!(rig.queue.next_wake().unwrap() <= first_us);
        }
        let usage = rig.queue.usage();
        assert_eq!(
            (usage.pending, usage.pending - usage.in_hand),
            (self.entries.len(), waiting().count())
        );
        assert_eq!(usage.live_bytes == 0, self.entries.is_empty());
        assert_eq!(rig.queue.checkpoint(), self.checkpoint);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_queue_does_what_a_sorted_map_does(steps in proptest::collection::vec(step(), 1..120)) {
        let (mut rig, mut model) = (Rig::new(small_segments()), Model::default());
        for step in steps.iter().chain(&[Step::Reopen, Step::Pop { now_us: u64::MAX, max: usize::MAX }]) {
            model.take(&mut rig, step);
            model.compare(&rig);
        }
    }
}
