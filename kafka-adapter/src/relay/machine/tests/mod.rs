//! The machine on one partition of a Kafka that does as the test says.

mod bundles;
mod destinations;
mod ids;
mod recovery;
mod timing;

use std::collections::BTreeMap;
use std::ops::Range;

use tourbillon::wal::Memory;
use tourbillon::{Limits, Queue};

use super::*;
use crate::failure::Failure;
use crate::relay::{Config, Guarantee};
use crate::{Connection, Message, wire};

const START_US: u64 = 1_800_000_000_000_000;
const SECOND_US: u64 = 1_000_000;
const DAY_US: u64 = 86_400 * SECOND_US;

const OPEN: Verdict = Verdict::Open(Capacity {
    partitions: 1,
    max_bytes: None,
    needs_key: false,
});

/// Says how a write to this topic, with this value, fails.
type Refuse = Box<dyn Fn(&str, &[u8]) -> Option<Failure>>;

struct Rig {
    machine: Machine,
    rules: Rules,
    now_us: u64,
    disk: Arc<Memory>,
    cache: Option<Arc<Queue>>,
    /// What has been committed to each topic.
    topics: BTreeMap<String, Vec<Message>>,
    /// The topics that each round wrote to, whether or not it was committed.
    attempts: Vec<Vec<String>>,
    /// The next offset of the input, while it is being read.
    reading: Option<usize>,
    /// Input from this offset on is slow to be fetched.
    fetched_to: usize,
    /// Questions about the input's end, while they go unanswered.
    unanswered: Option<Vec<Tenure>>,
    input_id: u128,
    state_id: u128,
    /// The offsets of the state topic that a reader skips.
    aborted_state: Range<usize>,
    /// The most bytes that the state topic takes in one round.
    state_batch_bytes: usize,
    verdicts: BTreeMap<&'static str, Verdict>,
    refuse: Refuse,
    /// The next commit takes effect, and its answer is lost.
    loses_answer: bool,
    /// Why the machine refused the state topic.
    error: Option<crate::Error>,
}

fn record(value: &str, topic: &str, after_us: u64) -> Message {
    Message::new(value)
        .with_header(wire::TOPIC, topic)
        .with_header(wire::UNTIL, (START_US + after_us).to_string())
}

fn cancel(id: &str) -> Message {
    Message::new("").with_header(wire::CANCEL, id)
}

impl Rig {
    fn new(adjust: impl FnOnce(&mut Rules)) -> Self {
        let mut rules = Rules::new(&Config::new(Connection::new("unused"), "in"), 1);
        adjust(&mut rules);
        let mut rig = Self {
            machine: Machine::new(rules.clone(), START_US),
            rules,
            now_us: START_US,
            disk: Arc::default(),
            cache: None,
            topics: BTreeMap::new(),
            attempts: Vec::new(),
            reading: None,
            fetched_to: usize::MAX,
            unanswered: None,
            input_id: 7,
            state_id: 1,
            aborted_state: 0..0,
            state_batch_bytes: usize::MAX,
            verdicts: BTreeMap::new(),
            refuse: Box::new(|_, _| None),
            loses_answer: false,
            error: None,
        };
        rig.restart();
        rig
    }

    fn exactly_once() -> Self {
        Self::new(|_| {})
    }

    fn at_least_once() -> Self {
        Self::new(|rules| rules.guarantee = Guarantee::AtLeastOnce)
    }

    fn restart(&mut self) {
        self.machine = Machine::new(self.rules.clone(), self.now_us);
        (self.cache, self.reading) = (None, None);
        self.machine.handle_assigned(0);
        self.work();
    }

    fn send(&mut self, records: impl IntoIterator<Item = Message>) {
        self.topics.entry("in".into()).or_default().extend(records);
    }

    fn topic(&self, name: &str) -> &[Message] {
        self.topics.get(name).map_or(&[], Vec::as_slice)
    }

    fn values(&self, topic: &str) -> Vec<&str> {
        let values = self
            .topic(topic)
            .iter()
            .map(|r| r.value().unwrap_or(b"null"));
        values.map(|value| str::from_utf8(value).unwrap()).collect()
    }

    fn status(&self) -> Status {
        self.machine.status(self.now_us)
    }

    /// Lets time pass, waking the machine only when it has asked for that.
    fn run_for(&mut self, span_us: u64) {
        let end_us = self.now_us + span_us;
        for _ in 0..100_000 {
            self.work();
            let Some(wake_us) = self.machine.next_wake().filter(|&at_us| at_us <= end_us) else {
                self.now_us = end_us;
                return;
            };
            self.now_us = self.now_us.max(wake_us);
        }
        panic!("the machine never sleeps");
    }

    /// Does all that can be done at this instant.
    fn work(&mut self) {
        assert!((0..5_000).any(|_| !self.step()), "it never finishes");
    }

    fn step(&mut self) -> bool {
        self.fetch();
        let round = self.machine.poll_round(self.now_us).unwrap();
        let mut is_busy = round.is_some();
        if let Some(round) = round {
            self.write(round);
        }
        while let Some(action) = self.machine.poll_action() {
            is_busy = true;
            self.perform(action);
        }
        is_busy
    }

    fn fetch(&mut self) {
        while let Some(next) = self.reading.filter(|&next| next < self.fetched_to)
            && let Some(message) = self.topic("in").get(next).cloned()
            && self.machine.wants_input()
        {
            self.reading = Some(next + 1);
            let input = Input {
                partition: 0,
                offset: next as i64,
                timestamp_ms: Some(START_US as i64 / 1000),
                message: Message::trusted(message.encoded()),
            };
            self.machine.handle_input(self.now_us, &input);
        }
    }

    fn write(&mut self, round: Round) {
        let (mut written, mut faults, mut topics) = (Vec::new(), Vec::new(), Vec::new());
        let mut state_bytes = 0;
        round.for_each_write(|write| {
            topics.push(write.topic.to_owned());
            let message = Message::from_parts(write.key, write.value, write.headers());
            let is_state = write.topic == "in-state";
            state_bytes += usize::from(is_state) * message.encoded().len();
            let is_too_large = is_state && state_bytes > self.state_batch_bytes;
            let refusal = (self.refuse)(write.topic, write.value.unwrap_or_default());
            match refusal.or(is_too_large.then_some(Failure::Record)) {
                None => written.push((write.topic.to_owned(), message)),
                Some(failure) => faults.push(Fault {
                    ticket: write.ticket,
                    failure,
                    reason: "refused".into(),
                }),
            }
        });
        self.attempts.push(topics);
        let mut ending = Ending::Aborted;
        if faults.is_empty() || !self.rules.is_transactional() {
            for (topic, message) in written {
                self.topics.entry(topic).or_default().push(message);
            }
            let is_lost = std::mem::take(&mut self.loses_answer);
            ending = if is_lost {
                Ending::Unknown
            } else {
                Ending::Committed
            };
        }
        let outcome = Outcome {
            ending,
            faults,
            state_ends: vec![(0, self.topic("in-state").len() as i64)],
        };
        let now_us = self.now_us;
        self.machine
            .handle_outcome(now_us, round, &outcome)
            .unwrap();
    }

    fn perform(&mut self, action: Action) {
        let now_us = self.now_us;
        match action {
            Action::OpenCache { tenure, wipe } => {
                if wipe {
                    self.disk = Arc::default();
                }
                let cache = Queue::open_on(self.disk.clone(), Limits::default()).unwrap();
                let cache = self.cache.insert(Arc::new(cache)).clone();
                self.machine.handle_cache(now_us, tenure, cache).unwrap();
            }
            Action::CloseCache(_) => self.cache.take().unwrap().close().unwrap(),
            Action::Survey(tenure) => {
                let survey = self.survey();
                self.machine.handle_survey(now_us, tenure, survey).unwrap();
            }
            Action::Read {
                source: Source::Input,
                offset,
                ..
            } => {
                self.reading = Some(offset as usize);
            }
            Action::Read { offset, .. } => self.error = self.read_state(offset as usize).err(),
            Action::StopReading(Source::Input, _) => self.reading = None,
            Action::StopReading(Source::State, _) => {}
            Action::FindInputEnd(tenure) => {
                let end = self.topic("in").len() as i64;
                match &mut self.unanswered {
                    Some(questions) => questions.push(tenure),
                    None => self.machine.handle_input_end(tenure, end),
                }
            }
            Action::CheckTopic(topic) => {
                let verdict = self.verdicts.get(&*topic).copied().unwrap_or(OPEN);
                self.machine.handle_topic(now_us, &topic, verdict);
            }
        }
    }

    fn read_state(&mut self, from: usize) -> Result<()> {
        let records = self.topic("in-state").to_vec();
        for (offset, record) in records.iter().enumerate().skip(from) {
            if !self.aborted_state.contains(&offset) {
                let (key, value) = (record.key(), record.value());
                self.machine.handle_state(0, offset as i64, key, value)?;
            }
        }
        let end = records.len() as i64;
        self.machine.handle_position(Source::State, 0, end)
    }

    fn survey(&self) -> Survey {
        let extent = |topic, topic_id| Extent {
            topic_id,
            start: 0,
            end: self.topic(topic).len() as i64,
        };
        Survey {
            committed: None,
            input: extent("in", self.input_id),
            state: extent("in-state", self.state_id),
            tombstone_life_us: DAY_US,
            max_state_bytes: 100_000,
        }
    }
}
