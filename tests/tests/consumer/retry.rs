use std::time::Duration;

use tourbillon::{RetryPolicy, Scheduler};
use tourbillon_kafka::consumer::{
    Event, HandlerError, HandlerResult, LetterForm, Next, Record, dead_letter_headers as names,
};
use tourbillon_kafka::{Header, Message, Route};
use tourbillon_tests::{Kafka, unique, wait_until};

use crate::fixture::*;

fn first_is_bad(record: &Record) -> HandlerResult {
    match record.offset() {
        0 => Err(HandlerError::permanent("bad")),
        _ => Ok(()),
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_is_retried_in_order_and_then_dead_lettered_byte_for_byte() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("failing", 1);
    kafka.create_topic(&format!("{topic}-dlt"), 1, &[]);
    let headers = [
        (&b"\xff\xfe"[..], Some(&b""[..])),
        (b"twice", None),
        (b"twice", Some(b"\0")),
    ];
    let headers = headers.map(|(name, value)| Header { name, value });
    let awkward = Message::from_parts(Some(b""), None, headers);
    kafka.produce(&topic, None, [awkward.clone(), Message::new("fine")]);

    let route = Route::new(&topic).retry(quick_retries(3)).dead_letters();
    let member = Member::handling(builder(&kafka, &group, route), |record| {
        record.value().map(drop).ok_or("no value".into())
    });
    let records = member.records(4);
    let attempts: Vec<_> = records.iter().map(|r| (r.offset(), r.attempt())).collect();
    assert_eq!(attempts, [(0, 1), (0, 2), (0, 3), (1, 1)]);
    assert_eq!(records[0].message().detach(), awkward);
    let seen = member.seen.all();
    assert!(seen[1].1 >= seen[0].1 + Duration::from_millis(20));

    let timestamp_ms = kafka.read(&topic, 2)[0].timestamp_ms.unwrap();
    let wanted = awkward
        .with_header(names::TOPIC, &topic)
        .with_header(names::PARTITION, 0_i32.to_be_bytes())
        .with_header(names::OFFSET, 0_i64.to_be_bytes())
        .with_header(names::TIMESTAMP, timestamp_ms.to_be_bytes())
        .with_header(names::GROUP, &group)
        .with_header(names::CAUSE, "no value");
    assert_eq!(kafka.read(&format!("{topic}-dlt"), 1)[0].message, wanted);
    wait_for_commit(&kafka, &group, &topic, 2);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn nothing_is_committed_until_the_missing_dead_letter_topic_exists() {
    let (kafka, group, letters) = (Kafka::shared(), unique("group"), unique("letters"));
    let topic = kafka.topic("failing", 1);
    fill(&kafka, &topic, 1, 0..2);
    let route = Route::new(&topic).dead_letters_to(&letters);
    let member = Member::handling(builder(&kafka, &group, route), first_is_bad);
    member
        .events
        .find(|event| event.to_string().contains(&letters).then_some(()));
    assert_eq!(
        (kafka.committed(&group, &topic, 0), member.seen.len()),
        (None, 1)
    );

    kafka.create_topic(&letters, 1, &[]);
    wait_for_commit(&kafka, &group, &topic, 2);
    assert_eq!(kafka.read(&letters, 1).len(), 1);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_at_the_size_limit_reaches_the_dead_letter_topic_and_holds_up_nothing() {
    let kafka = Kafka::shared();
    let mut value = vec![0; 1_048_588 - 120];
    fastrand::Rng::with_seed(1).fill(&mut value);
    for (limit, form) in [
        ("1048700", LetterForm::Bare),
        ("100000", LetterForm::Pointer),
    ] {
        let (topic, letters) = (kafka.topic("large", 1), unique("letters"));
        kafka.create_topic(&letters, 1, &[("max.message.bytes", limit)]);
        kafka.produce(&topic, None, [Message::new(&value), Message::new("small")]);
        let route = Route::new(&topic)
            .dead_letters_to(&letters)
            .allow_pointers();
        let member = Member::handling(builder(&kafka, &unique("group"), route), first_is_bad);
        assert_eq!(offsets(&member.records(2)), [0, 1]);
        member.events.find(|event| {
            matches!(event, Event::DeadLettered { form: sent, .. } if *sent == form).then_some(())
        });
        let letter = kafka.read(&letters, 1).remove(0).message;
        match form {
            LetterForm::Bare => assert!(letter.value() == Some(&value)),
            _ => assert_eq!(letter.header(names::TOPIC), Some(topic.as_bytes())),
        }
        member.stop().unwrap();
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_that_fits_its_topic_only_under_zstd_makes_a_whole_dead_letter() {
    let kafka = Kafka::shared();
    let (topic, letters) = (kafka.topic("packed", 1), kafka.topic("letters", 1));
    let mut random = fastrand::Rng::with_seed(1);
    let value: String = (0..1_500_000).map(|_| random.digit(16)).collect();
    let packing =
        (kafka.connection().set("compression.type", "zstd")).set("message.max.bytes", "2000000");
    let folder = tempfile::tempdir().unwrap();
    let producer = tourbillon_kafka::Producer::open(&folder, &packing).unwrap();
    producer.send(&topic, &Message::new(&value)).unwrap();

    let route = Route::new(&topic).dead_letters_to(&letters);
    let member = Member::handling(builder(&kafka, &unique("group"), route), first_is_bad);
    assert!(kafka.read(&letters, 1)[0].text() == value);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_route_with_no_dead_letter_topic_keeps_a_record_that_fails_for_good() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("kept", 1);
    fill(&kafka, &topic, 1, 0..2);
    let member = Member::handling(builder(&kafka, &group, Route::new(&topic)), first_is_bad);
    assert_eq!(offsets(&member.records(2))[..2], [0, 0]);
    member.events.find(|event| {
        matches!(
            event,
            Event::Failed {
                next: Next::Keep(_),
                ..
            }
        )
        .then_some(())
    });
    member.stop().unwrap();
    assert_eq!(kafka.committed(&group, &topic, 0), None);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_parked_record_lets_its_partition_move_on_and_outlives_the_consumer() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let (topic, folder) = (kafka.topic("parking", 1), tempfile::tempdir().unwrap());
    fill(&kafka, &topic, 1, 0..3);
    let parking = |scheduler| {
        let retry = RetryPolicy::ladder([Duration::from_millis(200)]).max_attempts(u32::MAX);
        builder(
            &kafka,
            &group,
            Route::new(&topic).retry(retry).park_in(scheduler),
        )
    };
    let first = Member::handling(parking(Scheduler::open(&folder).unwrap()), |record| {
        first_is_bad(record).map_err(|_| "not yet".into())
    });
    wait_for_commit(&kafka, &group, &topic, 3);
    wait_until("a retry from disk", || first.handle.stats().failed >= 2);
    first.stop().unwrap();

    let scheduler = Scheduler::open(&folder).unwrap();
    assert_eq!(scheduler.len(), 1);
    let second = Member::start(parking(scheduler.clone()));
    let record = second.records(1).remove(0);
    assert_eq!((record.topic(), record.value()), (&*topic, Some(&b"0"[..])));
    assert!(record.attempt() >= 3);
    wait_until("the acknowledgement", || scheduler.is_empty());
    second.stop().unwrap();
}
