use std::assert_matches;
use std::sync::Arc;

use tourbillon::Limits;
use tourbillon::wal::Memory;

use super::*;
use crate::producer::envelope::When;
use crate::{Error, Message};

const START_US: u64 = 1_800_000_000_000_000;
const HOUR_US: u64 = 3_600_000_000;

/// An outbox and a broker that takes or refuses all that a topic has in flight as one batch.
struct Rig {
    disk: Arc<Memory>,
    queue: Queue,
    outbox: Outbox,
    now_us: u64,
    in_flight: BTreeMap<String, Vec<(usize, Message)>>,
    written: BTreeMap<String, Vec<u32>>,
}

fn numbered(number: u32, padding: usize) -> Message {
    Message::new(vec![0; padding]).with_key(number.to_le_bytes())
}

fn number(message: &Message) -> u32 {
    u32::from_le_bytes(message.key().unwrap().try_into().unwrap())
}

fn accept(_: &str, _: &[Message]) -> Option<Result<(), Code>> {
    Some(Ok(()))
}

impl Rig {
    fn new(limits: OutboxLimits) -> Self {
        Self::on(Arc::default(), limits, START_US)
    }

    fn on(disk: Arc<Memory>, limits: OutboxLimits, now_us: u64) -> Self {
        let queue = Queue::open_on(disk.clone(), Limits::default()).unwrap();
        let outbox = Outbox::open(&queue, limits, now_us).unwrap();
        Self {
            disk,
            queue,
            outbox,
            now_us,
            in_flight: BTreeMap::new(),
            written: BTreeMap::new(),
        }
    }

    fn restart(self) -> Self {
        let Self {
            disk,
            queue,
            outbox,
            now_us,
            ..
        } = self;
        drop(queue);
        Self::on(disk, outbox.limits, now_us)
    }

    fn stage(&self, topic: &str, when: When, message: &Message) -> Id {
        let mut batch = Batch::new();
        let envelope = Envelope {
            topic,
            partition: None,
            message: message.borrowed(),
        };
        envelope.stage(when, &mut batch, &mut Vec::new());
        self.queue.commit(&mut batch).unwrap().ids().next().unwrap()
    }

    fn send(&self, topic: &str, numbers: impl IntoIterator<Item = u32>) -> Vec<Id> {
        let when = When::Now {
            now_us: self.now_us,
        };
        numbers
            .into_iter()
            .map(|number| self.stage(topic, when, &numbered(number, 80)))
            .collect()
    }

    fn poll(&mut self) {
        let send = |ticket, envelope: &Envelope<'_>| {
            let flight = self.in_flight.entry(envelope.topic.to_owned()).or_default();
            flight.push((ticket, envelope.message.detach()));
            Ok(())
        };
        self.outbox.poll(&self.queue, self.now_us, send).unwrap();
    }

    /// Polls and answers until `span_us` has passed or nothing more can happen. `broker` returns
    /// `None` to leave a topic unanswered.
    fn run(&mut self, span_us: u64, broker: impl Fn(&str, &[Message]) -> Option<Result<(), Code>>) {
        let end_us = self.now_us + span_us;
        loop {
            self.poll();
            let mut answered = false;
            for (topic, flight) in self
                .in_flight
                .iter_mut()
                .filter(|(_, flight)| !flight.is_empty())
            {
                let batch: Vec<_> = flight.iter().map(|(_, message)| message.clone()).collect();
                let Some(outcome) = broker(topic, &batch) else {
                    continue;
                };
                if outcome.is_ok() {
                    self.written
                        .entry(topic.clone())
                        .or_default()
                        .extend(batch.iter().map(number));
                }
                flight
                    .drain(..)
                    .for_each(|(ticket, _)| self.outbox.handle_report(ticket, outcome));
                answered = true;
            }
            match self.outbox.next_wake(&self.queue) {
                _ if answered => {}
                Some(wake_us) if wake_us <= end_us => self.now_us = self.now_us.max(wake_us),
                _ => return self.now_us = end_us,
            }
        }
    }

    fn written(&self, topic: &str) -> &[u32] {
        self.written.get(topic).map_or(&[], Vec::as_slice)
    }

    fn refusals(&self) -> Vec<(Id, Code, bool)> {
        let refusals = self.outbox.refusals(&self.queue).map(Result::unwrap);
        refusals
            .map(|refusal| (refusal.id, refusal.reason, refusal.holds_topic))
            .collect()
    }

    fn reported(&mut self) -> Vec<Id> {
        let next = || self.outbox.poll_refusal(&self.queue).unwrap();
        std::iter::from_fn(next).map(|refusal| refusal.id).collect()
    }
}

fn rig() -> Rig {
    Rig::new(OutboxLimits::default())
}

fn upto(end: u32) -> Vec<u32> {
    (0..end).collect()
}

#[test]
fn a_record_goes_at_its_deadline_and_leaves_the_log_only_when_confirmed() {
    let mut rig = rig();
    rig.stage(
        "a",
        When::At {
            deadline_us: START_US + 500,
        },
        &numbered(0, 0),
    );
    rig.run(499, accept);
    assert!(rig.in_flight.is_empty());
    rig.run(1, |_, _| None);
    assert_eq!((rig.in_flight["a"].len(), rig.queue.len()), (1, 1));
    rig.run(0, accept);
    assert_eq!((rig.written("a"), rig.queue.len()), (&[0][..], 0));
}

#[test]
fn sends_keep_the_order_of_their_calls_across_a_clock_step_and_a_restart() {
    let mut rig = rig();
    rig.send("a", 0..10);
    rig.now_us -= HOUR_US;
    rig.send("a", 10..20);
    let mut rig = rig.restart();
    rig.run(0, accept);
    assert_eq!(rig.written("a"), upto(20));
}

#[test]
fn timed_records_in_a_lane_wait_out_a_step_back_and_hold_up_nothing() {
    let mut rig = rig();
    let at = |deadline_us| When::At { deadline_us };
    for number in [2, 3, 5] {
        rig.stage(
            "a",
            at(START_US - 9 + u64::from(number)),
            &numbered(number, 0),
        );
    }
    rig.run(0, |_, _| Some(Err(Code::Fatal)));
    rig.now_us -= HOUR_US;
    rig.send("a", [0]);
    rig.stage("a", at(START_US - 8), &numbered(1, 0));
    rig.stage("a", at(START_US - 5), &numbered(4, 0));
    rig.run(HOUR_US - 9, accept);
    assert_eq!(rig.written("a"), [0]);
    rig.run(2, accept);
    assert_eq!(rig.written("a"), upto(3));
    rig.now_us = START_US;
    rig.run(0, accept);
    assert_eq!(rig.written("a"), upto(6));
}

#[test]
fn timed_and_immediate_sends_replay_in_the_order_they_fell_due() {
    let mut rig = rig();
    for number in (0..3_000).step_by(2) {
        let deadline_us = START_US + u64::from(number) + 1;
        rig.stage("a", When::At { deadline_us }, &numbered(number + 1, 0));
        rig.send("a", [number]);
        rig.now_us += 2;
    }
    let mut rig = rig.restart();
    rig.run(0, accept);
    assert_eq!(rig.written("a"), upto(3_000));
}

#[test]
fn stuck_topics_hold_a_bounded_number_of_bytes_and_block_no_other() {
    let window = 64 << 10;
    let mut rig = Rig::new(OutboxLimits {
        max_in_flight_bytes: window,
        max_rate: None,
    });
    let stuck: Vec<_> = (0..40).map(|topic| format!("stuck-{topic}")).collect();
    let fill = |rig: &Rig| {
        for topic in &stuck {
            (0..40)
                .for_each(|n| _ = rig.stage(topic, When::Now { now_us: 1 }, &numbered(n, 4_000)));
        }
    };
    fill(&rig);
    rig.run(0, accept);
    fill(&rig);
    rig.send("free", 0..1_000);
    rig.run(HOUR_US, |topic, _| (topic == "free").then_some(Ok(())));

    assert_eq!(rig.written("free"), upto(1_000));
    let bytes = |topic| rig.in_flight[topic].len() * 4_000;
    assert!(
        stuck
            .iter()
            .all(|topic| (1..=window).contains(&bytes(topic)))
    );
    let total: usize = stuck.iter().map(bytes).sum();
    assert!(total <= (CROWDED_WINDOWS + 1) * window + stuck.len() * CROWDED_BYTES);
}

#[test]
fn a_full_window_is_refilled_only_once_half_of_it_is_free() {
    let mut rig = Rig::new(OutboxLimits {
        max_in_flight_bytes: 10_000,
        max_rate: None,
    });
    rig.send("a", 0..500);
    rig.run(0, accept);
    rig.send("a", 500..1_000);
    rig.poll();
    let flight = rig.in_flight.remove("a").unwrap();
    let answers_until_refill = flight.iter().position(|(ticket, _)| {
        rig.outbox.handle_report(*ticket, Ok(()));
        rig.poll();
        !rig.in_flight.is_empty()
    });
    assert!(answers_until_refill.unwrap().abs_diff(flight.len() / 2) <= 1);
}

#[test]
fn only_the_culprit_of_a_refused_batch_is_set_aside_and_that_survives_a_restart() {
    let mut rig = rig();
    let ids = rig.send("a", 0..500);
    let picky = |_: &str, batch: &[Message]| {
        Some(if batch.iter().any(|m| number(m) == 321) {
            Err(Code::InvalidRecord)
        } else {
            Ok(())
        })
    };
    rig.run(0, picky);
    assert!(
        rig.written("a")
            .iter()
            .copied()
            .eq((0..500).filter(|number| *number != 321))
    );
    assert_eq!(rig.reported(), [ids[321]]);

    let mut rig = rig.restart();
    rig.run(HOUR_US, accept);
    assert_eq!(rig.refusals(), [(ids[321], Code::InvalidRecord, false)]);
    assert!(rig.outbox.resend(&rig.queue, ids[321], rig.now_us).unwrap());
    rig.run(0, accept);
    assert_eq!((rig.written("a"), rig.queue.len()), (&[321][..], 0));
    assert_eq!(rig.refusals(), []);
}

#[test]
fn a_topic_that_takes_only_small_batches_gets_everything_in_order() {
    let mut rig = rig();
    rig.send("a", 0..1_000);
    rig.run(0, |_, batch| {
        Some(if batch.len() > 20 {
            Err(Code::MessageSizeTooLarge)
        } else {
            Ok(())
        })
    });
    assert_eq!(rig.written("a"), upto(1_000));
    assert_eq!(rig.refusals(), []);
}

#[test]
fn nothing_follows_a_record_that_is_unlike_any_the_topic_has_taken() {
    for odd in [numbered(10, 5_000), Message::new("no key")] {
        let mut rig = rig();
        rig.send("a", 0..1_000);
        rig.run(0, accept);
        rig.stage("a", When::Now { now_us: START_US }, &odd);
        rig.send("a", 11..20);
        rig.poll();
        rig.poll();
        rig.outbox.handle_channel_lost(Channel::Stream);
        rig.run(HOUR_US, |_, _| None);
        let channels = rig.in_flight["a"]
            .iter()
            .map(|(ticket, _)| Channel::of(*ticket));
        assert!(channels.eq([Channel::Alone]));
    }
}

#[test]
fn a_missing_topic_is_reported_once_and_resumes_in_order_by_itself() {
    let mut rig = rig();
    let ids = rig.send("late", 0..100);
    rig.send("a", 0..100);
    rig.run(HOUR_US, |topic, _| {
        Some(if topic == "a" {
            Ok(())
        } else {
            Err(Code::UnknownTopic)
        })
    });
    assert_eq!(rig.written("a"), upto(100));
    assert_eq!(rig.reported(), [ids[0]]);
    assert_eq!(rig.refusals(), [(ids[0], Code::UnknownTopic, true)]);

    // Stepping the clock back must not lengthen the pause.
    rig.now_us -= HOUR_US;
    rig.run(5_000_000, accept);
    assert_eq!(rig.written("late"), upto(100));
    assert_eq!(rig.refusals(), []);
}

#[test]
fn what_a_lost_client_had_not_answered_goes_again_first() {
    let mut rig = rig();
    rig.send("a", 0..100);
    rig.run(0, accept);
    rig.send("a", 100..400);
    rig.poll();
    assert!(rig.in_flight.remove("a").unwrap().len() > 1);
    rig.outbox.handle_client_lost();
    rig.run(HOUR_US, accept);
    assert_eq!(rig.written("a"), upto(400));
}

#[test]
fn cancel_succeeds_exactly_when_the_record_is_never_sent() {
    let mut rig = rig();
    let mut ids = rig.send("a", 0..3);
    ids.push(rig.stage(
        "a",
        When::At {
            deadline_us: START_US + 9,
        },
        &numbered(3, 0),
    ));
    rig.poll();
    let cancelled = [0, 1, 1, 3].map(|index| rig.outbox.cancel(&rig.queue, ids[index]).unwrap());
    assert_eq!(cancelled, [false, true, false, true]);
    rig.run(HOUR_US, accept);
    assert_eq!(rig.written("a"), [0, 2]);
}

#[test]
fn a_backlog_drains_at_the_rate_which_topics_share_evenly() {
    let mut rig = Rig::new(OutboxLimits {
        max_rate: NonZeroU32::new(100),
        ..Default::default()
    });
    for topic in ["a", "b", "stuck"] {
        rig.send(topic, 0..1_000);
    }
    rig.run(10_000_000, |topic, _| (topic != "stuck").then_some(Ok(())));
    assert_eq!(
        (rig.written("a"), rig.written("b")),
        (&upto(500)[..], &upto(500)[..])
    );
}

#[test]
fn a_million_overdue_records_drain_at_the_rate_after_a_restart_with_little_in_flight() {
    let rig = Rig::new(OutboxLimits {
        max_rate: NonZeroU32::new(10_000),
        ..Default::default()
    });
    let (mut batch, mut scratch) = (Batch::new(), Vec::new());
    for number in 0..1_000_000 {
        let (message, deadline_us) = (numbered(number, 0), START_US - HOUR_US);
        let envelope = Envelope {
            topic: "a",
            partition: None,
            message: message.borrowed(),
        };
        envelope.stage(When::At { deadline_us }, &mut batch, &mut scratch);
        if batch.len() == 10_000 {
            rig.queue.commit(&mut batch).unwrap();
        }
    }
    let mut rig = rig.restart();
    rig.run(2_000_000, accept);
    assert_eq!(rig.written("a"), upto(20_001));
    rig.run(HOUR_US, |_, _| None);
    assert!(rig.in_flight["a"].len() <= 1_001);
}

#[test]
fn the_furthest_deadline_waits_and_is_not_taken_for_a_refusal() {
    let rig = rig();
    rig.stage(
        "a",
        When::At {
            deadline_us: u64::MAX,
        },
        &numbered(0, 0),
    );
    let mut rig = rig.restart();
    rig.run(1_000_000 * HOUR_US, accept);
    assert_eq!((rig.queue.len(), rig.refusals()), (1, vec![]));
}

#[test]
fn a_queue_with_other_records_is_refused_and_left_alone() {
    let rig = rig();
    let mut batch = Batch::new();
    batch.schedule(START_US, b"a reminder");
    rig.queue.commit(&mut batch).unwrap();
    let opened = Outbox::open(&rig.queue, OutboxLimits::default(), START_US);
    assert_matches!(opened, Err(Error::Malformed(_)));
    assert_eq!(rig.queue.len(), 1);
}
