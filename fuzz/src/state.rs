//! The state-record decoder, as a relay meets it when it takes a partition over. An input is the
//! state topic: a key and a value for each record, where an empty value is a tombstone.

use std::sync::Arc;

use tourbillon::wal::Memory;
use tourbillon::{Limits, Queue};
use tourbillon_kafka::machines::relay::{
    Action, Capacity, Ending, Extent, Machine, Outcome, Round, Rules, Source, Survey, Verdict,
};
use tourbillon_kafka::relay::Config;
use tourbillon_kafka::{Connection, Error};

use super::pieces;

const START_US: u64 = 1_800_000_000_000_000;
const SECOND_US: u64 = 1_000_000;
const STEPS: u64 = 12;

const OPEN: Verdict = Verdict::Open(Capacity {
    partitions: 2,
    max_bytes: None,
    needs_key: false,
});

/// A record is refused, or else it can be read back from the cache and written out.
pub fn check(input: &[u8]) {
    let pieces: Vec<_> = pieces(input).collect();
    let config = Config::new(Connection::new("unused"), "input");
    let mut relay = Relay {
        machine: Machine::new(Rules::new(&config, 1), START_US),
        state: pieces.as_chunks().0,
        now_us: START_US,
        has_cache: false,
    };
    relay.machine.handle_assigned(0);
    match (0..STEPS).try_for_each(|_| relay.step()) {
        Ok(()) | Err(Error::StateRecord { .. } | Error::Topic { .. }) => {}
        Err(error) => panic!("{error}"),
    }
}

/// A relay with one partition, on a Kafka that has no input and takes every write.
struct Relay<'a> {
    machine: Machine,
    state: &'a [[&'a [u8]; 2]],
    now_us: u64,
    has_cache: bool,
}

impl Relay<'_> {
    fn step(&mut self) -> Result<(), Error> {
        self.now_us += SECOND_US;
        if let Some(round) = self.machine.poll_round(self.now_us)? {
            self.commit(round)?;
        }
        while let Some(action) = self.machine.poll_action() {
            self.perform(action)?;
        }
        Ok(())
    }

    fn commit(&mut self, round: Round) -> Result<(), Error> {
        round.for_each_write(|write| write.headers().for_each(drop));
        let outcome = Outcome {
            ending: Ending::Committed,
            faults: Vec::new(),
            state_ends: vec![(0, self.state.len() as i64)],
        };
        self.machine.handle_outcome(self.now_us, round, &outcome)
    }

    fn perform(&mut self, action: Action) -> Result<(), Error> {
        let (survey, now_us) = (self.survey(), self.now_us);
        let machine = &mut self.machine;
        match action {
            Action::OpenCache { tenure, .. } => {
                assert!(!self.has_cache, "it cached what it cannot read back");
                self.has_cache = true;
                let limits = Limits {
                    segment_bytes: 4096,
                    ..Limits::default()
                };
                let cache = Queue::open_on(Arc::new(Memory::new()), limits)?;
                machine.handle_cache(now_us, tenure, Arc::new(cache))?;
            }
            Action::Survey(tenure) => machine.handle_survey(now_us, tenure, survey)?,
            Action::Read {
                source: Source::State,
                ..
            } => {
                for (offset, &[key, value]) in (0..).zip(self.state) {
                    let value = Some(value).filter(|value| !value.is_empty());
                    machine.handle_state(0, offset, Some(key), value)?;
                }
            }
            Action::FindInputEnd(tenure) => machine.handle_input_end(tenure, 0),
            Action::CheckTopic(topic) => machine.handle_topic(now_us, &topic, OPEN),
            _ => {}
        }
        Ok(())
    }

    fn survey(&self) -> Survey {
        let extent = |end| Extent {
            topic_id: 0,
            start: 0,
            end,
        };
        Survey {
            committed: None,
            input: extent(0),
            state: extent(self.state.len() as i64),
            tombstone_life_us: 86_400 * SECOND_US,
            max_state_bytes: 1 << 20,
        }
    }
}
