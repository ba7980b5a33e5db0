//! The machine against a clock that the test moves and a broker that the test plays.

mod delay;
mod group;
mod intake;
mod marks;
mod parking;
mod priority;
mod retry;

use std::ops::Range;
use std::time::Duration;

use tourbillon::RetryPolicy;

use super::*;
use crate::consumer::{HandlerError, HandlerResult, LetterForm, Next, Progress, Record};

const MS: u64 = 1_000;
const SECOND: u64 = 1_000_000;
const HOUR: u64 = 3600 * SECOND;
const START: u64 = 1_800_000_000 * SECOND;
const NOTHING: [i64; 0] = [];

const A0: Partition = Partition { route: 0, index: 0 };
const A1: Partition = Partition { route: 0, index: 1 };
const B0: Partition = Partition { route: 1, index: 0 };

struct Rig {
    machine: Machine,
    now: Now,
    events: Vec<Event>,
}

/// Routes named `a`, `b` and so on. Retries come after exactly 1 s and 2 s.
fn rules(routes: u8) -> Rules {
    let route = |letter: u8| RouteRules {
        retry: RetryPolicy::ladder([1, 2].map(Duration::from_secs))
            .max_attempts(3)
            .jitter(0.0),
        ..RouteRules::new(&char::from(letter).to_string())
    };
    Rules::new("group", (b'a'..b'a' + routes).map(route).collect())
}

fn offsets(records: &[Record]) -> Vec<i64> {
    records.iter().map(Record::offset).collect()
}

fn fails_at(offset: i64) -> impl FnMut(&Record) -> HandlerResult {
    move |record| {
        if record.offset() == offset {
            Err("no".into())
        } else {
            Ok(())
        }
    }
}

impl Rig {
    /// A member that owns `partitions`, all of them empty so far.
    fn new(rules: Rules, partitions: &[Partition]) -> Self {
        let now = Now {
            wall_us: START,
            steady_us: 0,
        };
        let machine = Machine::new(rules, 1, now);
        let mut rig = Self {
            machine,
            now,
            events: Vec::new(),
        };
        for &partition in partitions {
            rig.machine.handle_assigned(partition, None, now);
            rig.machine
                .handle_drained(partition, None, Watermarks { low: 0, high: 0 }, now);
        }
        rig.actions();
        rig.events.clear();
        rig
    }

    fn pass(&mut self, time_us: u64) {
        self.now.wall_us += time_us;
        self.now.steady_us += time_us;
    }

    /// The end of the log, stamped now.
    fn fetch(&mut self, partition: Partition, offsets: Range<i64>) {
        let log = Watermarks {
            low: 0,
            high: offsets.end,
        };
        self.fetch_stamped(partition, offsets, (self.now.wall_us / MS) as i64, log);
    }

    fn fetch_stamped(
        &mut self,
        partition: Partition,
        offsets: Range<i64>,
        timestamp_ms: i64,
        log: Watermarks,
    ) {
        let mut fetch = Fetch::default();
        for offset in offsets {
            fetch.push(offset, timestamp_ms, Some(b"key"), Some(b"value"), []);
        }
        self.machine.handle_fetched(partition, fetch, log, self.now);
    }

    fn take(&mut self, shape: Shape) -> Option<Handout> {
        self.machine.poll_handout(shape, self.now)
    }

    fn give_back(&mut self, handout: Handout) {
        self.machine.handle_done(handout, self.now);
    }

    fn finish(&mut self, mut handout: Handout, result: HandlerResult) {
        handout.finish(result);
        self.give_back(handout);
    }

    /// Runs `handler` on everything that is due, and returns what it saw.
    fn handle(&mut self, mut handler: impl FnMut(&Record) -> HandlerResult) -> Vec<Record> {
        let mut seen = Vec::new();
        while let Some(mut handout) = self.take(Shape::Mixed) {
            while let Some(record) = handout.next_record().cloned() {
                handout.finish_record(handler(&record));
                seen.push(record);
            }
            self.give_back(handout);
        }
        seen
    }

    fn handle_all(&mut self) -> Vec<i64> {
        offsets(&self.handle(|_| Ok(())))
    }

    /// The next action that is not a report.
    fn action(&mut self) -> Option<Action> {
        loop {
            match self.machine.poll_action(self.now)? {
                Action::Report(event) => self.events.push(event),
                action => return Some(action),
            }
        }
    }

    fn actions(&mut self) -> Vec<Action> {
        std::iter::from_fn(|| self.action()).collect()
    }

    /// Waits for the periodic commit, accepts it and returns it.
    fn commit(&mut self) -> Vec<(Partition, i64)> {
        self.pass(SECOND);
        match self.action() {
            Some(Action::Commit(offsets)) => {
                self.machine.handle_committed(Ok(()), self.now);
                offsets
            }
            None => Vec::new(),
            Some(other) => panic!("expected a commit, not {other:?}"),
        }
    }

    fn stored(&mut self, ticket: Ticket, result: Result<(), StoreError>) {
        self.machine.handle_stored(ticket, result, self.now);
    }
}

/// Takes the next action, which must fit the pattern, and evaluates to what follows the arrow.
macro_rules! next_action {
    ($rig:expr, $pattern:pat $(if $guard:expr)? $(=> $value:expr)?) => {
        match $rig.action() {
            Some($pattern) $(if $guard)? => { $($value)? }
            other => panic!("expected {}, not {other:?}", stringify!($pattern)),
        }
    };
}
use next_action;
