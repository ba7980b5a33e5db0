use std::assert_matches;

use super::*;
use crate::consumer::dead_letter_headers as names;
use crate::{Header, Message};

fn with_dead_letters() -> Rig {
    let mut rules = rules(1);
    rules.routes[0].dead_letter_topic = Some("a-dlt".into());
    Rig::new(rules, &[A0, A1])
}

fn permanent(_: &Record) -> HandlerResult {
    Err(HandlerError::permanent("bad"))
}

fn letter(rig: &mut Rig) -> (Ticket, Message) {
    next_action!(rig, Action::DeadLetter { ticket, message, topic } if &*topic == "a-dlt" => (ticket, message))
}

fn refusal(record_refused: bool) -> Result<(), StoreError> {
    Err(StoreError {
        cause: "refused".into(),
        record_refused,
    })
}

#[test]
fn the_partition_waits_for_a_retry_and_others_do_not() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..3);
    rig.fetch(A1, 10..12);
    assert_eq!(offsets(&rig.handle(fails_at(1))), [0, 1, 10, 11]);
    rig.pass(SECOND - 1);
    assert_eq!(rig.handle_all(), NOTHING);
    assert_eq!(rig.commit(), [(A0, 1), (A1, 12)]);
    let seen = rig.handle(|_| Ok(()));
    assert_eq!(
        seen.iter()
            .map(|r| (r.offset(), r.attempt()))
            .collect::<Vec<_>>(),
        [(1, 2), (2, 1)]
    );
}

#[test]
fn jitter_spreads_the_retries_of_records_that_failed_together() {
    let mut rules = rules(1);
    rules.routes[0].retry = RetryPolicy::default().jitter(0.5);
    let mut rig = Rig::new(rules, &[A0, A1]);
    rig.fetch(A0, 0..1);
    rig.fetch(A1, 0..1);
    rig.handle(fails_at(0));
    rig.actions();
    assert_matches!(&rig.events[..], [Event::Failed { next: a, .. }, Event::Failed { next: b, .. }] if a != b);
}

#[test]
fn after_the_last_attempt_the_offset_is_committed_only_once_the_dead_letter_is_confirmed() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..2);
    for wait_us in [0, SECOND, 2 * SECOND] {
        rig.pass(wait_us);
        assert_eq!(offsets(&rig.handle(fails_at(0))), [0]);
    }
    let (ticket, _) = letter(&mut rig);
    assert_eq!((rig.commit(), rig.handle_all()), (vec![], vec![]));
    rig.stored(ticket, Ok(()));
    assert_eq!(rig.commit(), [(A0, 1)]);
    assert_eq!(rig.handle_all(), [1]);
}

#[test]
fn a_dead_letter_has_the_record_and_springs_headers() {
    let mut rig = with_dead_letters();
    let mut fetch = Fetch::default();
    fetch.push(
        258,
        5,
        Some(b""),
        None,
        [Header {
            name: b"\xff",
            value: None,
        }],
    );
    rig.machine
        .handle_fetched(A1, fetch, Watermarks { low: 0, high: 259 }, rig.now);
    rig.handle(permanent);
    let wanted = Message::from_parts(
        Some(b""),
        None,
        [Header {
            name: b"\xff",
            value: None,
        }],
    )
    .with_header("kafka_dlt-original-topic", "a")
    .with_header("kafka_dlt-original-partition", [0, 0, 0, 1])
    .with_header("kafka_dlt-original-offset", [0, 0, 0, 0, 0, 0, 1, 2])
    .with_header("kafka_dlt-original-timestamp", [0, 0, 0, 0, 0, 0, 0, 5])
    .with_header("kafka_dlt-original-consumer-group", "group")
    .with_header("kafka_dlt-exception-message", "bad");
    assert_eq!(letter(&mut rig).1, wanted);
}

#[test]
fn a_record_that_is_dead_lettered_a_thousand_times_stays_the_same_size() {
    let mut rig = with_dead_letters();
    let mut message = Message::new("value").with_header("trace", "1");
    let mut sizes = std::collections::BTreeSet::new();
    for offset in 0..1000 {
        let mut fetch = Fetch::default();
        fetch.push(offset, 0, message.key(), message.value(), message.headers());
        rig.machine
            .handle_fetched(A0, fetch, Watermarks { low: 0, high: 0 }, rig.now);
        rig.handle(permanent);
        let ticket;
        (ticket, message) = letter(&mut rig);
        rig.stored(ticket, Ok(()));
        sizes.insert(message.encoded().len());
    }
    assert_eq!(sizes.len(), 1);
    assert_eq!(
        message.header(names::OFFSET),
        Some(&999_i64.to_be_bytes()[..])
    );
}

#[test]
fn a_dead_letter_that_cannot_be_written_holds_its_partition_and_is_sent_again() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..2);
    rig.handle(permanent);
    let (ticket, first) = letter(&mut rig);
    rig.stored(ticket, refusal(false));
    assert!(rig.action().is_none() && rig.handle_all().is_empty());
    assert_matches!(rig.events.last(), Some(Event::Trouble { .. }));
    rig.pass(SECOND);
    assert_eq!(letter(&mut rig).1, first);
}

#[test]
fn a_record_that_is_too_large_for_the_dead_letter_topic_is_kept() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..1);
    rig.handle(permanent);
    for _ in 0..4 {
        for _whole_then_bare in 0..2 {
            let (ticket, message) = letter(&mut rig);
            assert_eq!(message.value(), Some(&b"value"[..]));
            rig.stored(ticket, refusal(true));
        }
        assert!(rig.action().is_none());
        assert_matches!(rig.events.last(), Some(Event::Trouble { .. }));
        rig.pass(SECOND);
    }
}

#[test]
fn where_pointers_are_allowed_a_letter_drops_its_added_headers_and_then_the_record() {
    let mut rules = rules(1);
    rules.routes[0].dead_letter_topic = Some("a-dlt".into());
    rules.routes[0].allows_pointers = true;
    let mut rig = Rig::new(rules, &[A0]);
    rig.fetch(A0, 0..1);
    rig.handle(permanent);
    let (ticket, _) = letter(&mut rig);
    rig.stored(ticket, refusal(true));
    assert_eq!(letter(&mut rig).1, Message::new("value").with_key("key"));
    rig.stored(ticket, refusal(true));
    let (_, pointer) = letter(&mut rig);
    assert_eq!(
        (pointer.value(), pointer.headers().count()),
        (None, names::ALL.len())
    );
    rig.stored(ticket, Ok(()));
    assert_eq!(rig.commit(), [(A0, 1)]);
    assert_matches!(
        rig.events.last(),
        Some(Event::DeadLettered {
            form: LetterForm::Pointer,
            ..
        })
    );
}

#[test]
fn a_route_with_no_dead_letter_topic_never_drops_a_record() {
    let mut rig = Rig::new(rules(1), &[A0]);
    rig.fetch(A0, 0..2);
    for _ in 0..20 {
        assert_eq!(offsets(&rig.handle(permanent)), [0]);
        assert_eq!(rig.commit(), []);
        assert_matches!(
            rig.events.last(),
            Some(Event::Failed {
                next: Next::Keep(_),
                ..
            })
        );
        rig.pass(SECOND);
    }
    assert_eq!(rig.handle_all(), [0, 1]);
}

#[test]
fn only_the_record_that_spoils_a_batch_is_dead_lettered() {
    for culprit in [0, 1, 137, 399] {
        let mut rig = with_dead_letters();
        rig.fetch(A0, 0..400);
        rig.fetch(A1, 1000..1100);
        let (mut handled, mut batches) = (Vec::new(), 0);
        while let Some(handout) = rig.take(Shape::Mixed) {
            let seen = offsets(handout.records());
            let is_spoilt = seen.contains(&culprit);
            rig.finish(
                handout,
                if is_spoilt {
                    Err(HandlerError::permanent("bad"))
                } else {
                    Ok(())
                },
            );
            handled.extend(seen.into_iter().filter(|_| !is_spoilt));
            batches += 1;
            if let Some(Action::DeadLetter { ticket, .. }) = rig.action() {
                rig.stored(ticket, Ok(()));
            }
        }
        handled.sort_unstable();
        assert!(
            handled.into_iter().eq((0..400)
                .chain(1000..1100)
                .filter(|&offset| offset != culprit))
        );
        assert_eq!(rig.machine.stats().dead_lettered, 1);
        assert!(batches < 40, "{batches} batches");
    }
}

#[test]
fn a_failed_batch_waits_for_the_policy_and_repeats_only_what_was_not_marked() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..5);
    let handout = rig.take(Shape::Batch).unwrap();
    handout.records()[1].mark_handled();
    rig.finish(handout, Err("down".into()));
    assert_eq!(rig.handle_all(), NOTHING);
    assert_eq!(rig.commit(), [(A0, 2)]);
    assert_eq!(rig.handle_all(), [2, 3, 4]);
}

#[test]
fn a_handout_that_gets_no_result_comes_again_with_no_attempt_counted() {
    let mut rig = with_dead_letters();
    rig.fetch(A0, 0..2);
    let handout = rig.take(Shape::Mixed).unwrap();
    rig.give_back(handout);
    assert_eq!(rig.commit(), []);
    assert_eq!(
        rig.handle(|_| Ok(()))
            .iter()
            .map(Record::attempt)
            .collect::<Vec<_>>(),
        [1, 1]
    );
}

#[test]
fn after_a_mixed_batch_fails_only_the_partition_at_fault_waits() {
    let mut rig = Rig::new(rules(2), &[A0, B0]);
    rig.fetch(A0, 0..4);
    rig.fetch(B0, 10..14);
    let mut handled = Vec::new();
    while let Some(handout) = rig.take(Shape::Mixed) {
        let result = handout.records().iter().try_for_each(fails_at(3));
        if result.is_ok() {
            handled.extend(offsets(handout.records()));
        }
        rig.finish(handout, result);
    }
    assert_eq!(handled, [10, 11, 12, 13]);
    rig.pass(SECOND);
    assert_eq!(rig.handle_all(), [0, 1, 2, 3]);
}
