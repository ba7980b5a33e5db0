//! Every topic that has been written to lately.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::destination::{Destination, Parcel};
use super::{Action, Verdict};

const SWEEP_US: u64 = 60_000_000;

#[derive(Debug)]
pub(super) struct Destinations {
    all: BTreeMap<Arc<str>, Destination>,
    /// Those with due records, or used since the last [`tend`](Self::tend). Only these cost time.
    busy: BTreeSet<Arc<str>>,
    error_topic: Arc<str>,
    sweep_at_us: u64,
}

impl Destinations {
    pub fn new(error_topic: Arc<str>) -> Self {
        Self {
            all: BTreeMap::new(),
            busy: BTreeSet::new(),
            error_topic,
            sweep_at_us: SWEEP_US,
        }
    }

    pub fn get(&mut self, topic: &str) -> &mut Destination {
        let name = self.busy.get(topic).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(topic);
            self.busy.insert(name.clone());
            name
        });
        self.all
            .entry(name)
            .or_insert_with_key(|name| Destination::new(name.clone(), *name == self.error_topic))
    }

    pub fn reject(&mut self, parcel: Parcel) {
        self.get(&self.error_topic.clone()).push(parcel);
    }

    pub fn busy(&self) -> impl Iterator<Item = &Destination> {
        self.busy.iter().filter_map(|name| self.all.get(name))
    }

    /// The due records that only wait for their turn.
    pub fn flowing(&self, steady_us: u64) -> usize {
        let open = self.busy().filter(|topic| topic.open(steady_us).is_some());
        open.map(Destination::queued).sum()
    }

    /// The topics from which a round could take records, each with its earliest deadline.
    pub fn ready(&self, steady_us: u64) -> impl Iterator<Item = (&str, u64)> {
        let takes = move |topic: &&Destination| {
            topic.open(steady_us).is_some() || topic.on_trial(steady_us).is_some()
        };
        let ready = self.busy().filter(takes);
        ready.filter_map(|topic| Some((&*topic.name, topic.oldest_us()?)))
    }

    pub fn next_check_us(&self) -> Option<u64> {
        let waiting = self.busy().filter(|topic| topic.has_records());
        waiting.filter_map(Destination::check_at_us).min()
    }

    /// Starts the checks that are due, and lets idle topics go.
    pub fn tend(&mut self, steady_us: u64, actions: &mut VecDeque<Action>) {
        self.busy.retain(|name| {
            self.all.get_mut(name).is_some_and(|topic| {
                if topic.check_at_us().is_some_and(|at_us| at_us <= steady_us) {
                    topic.start_check();
                    actions.push_back(Action::CheckTopic(name.clone()));
                }
                topic.has_records()
            })
        });
        if steady_us >= self.sweep_at_us {
            self.sweep_at_us = steady_us + SWEEP_US;
            self.all.retain(|_, topic| !topic.is_disused(steady_us));
        }
    }

    pub fn finish_check(&mut self, topic: &str, verdict: Verdict, steady_us: u64) {
        for parcel in self.get(topic).finish_check(verdict, steady_us) {
            self.reject(parcel);
        }
    }

    pub fn forget(&mut self, partition: i32) {
        for name in &self.busy {
            if let Some(topic) = self.all.get_mut(name) {
                topic.forget(partition);
            }
        }
    }
}
