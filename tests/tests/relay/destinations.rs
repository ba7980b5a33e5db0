//! Records that cannot be delivered go to the error topic, and hold up nothing else.

use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Isolation, unique};

use crate::fixture::*;

const BROKER_LIMIT_BYTES: usize = 1_048_588;

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn undeliverable_records_fail_with_their_cause_and_abort_no_other() {
    for delivery in [EXACTLY_ONCE, AT_LEAST_ONCE] {
        let site = Site::new(1);
        let (small, compacted) = (unique("output-small"), unique("output-compacted"));
        site.create_topic(&small, 1, &[("max.message.bytes", "1000")]);
        site.create_topic(&compacted, 1, &[("cleanup.policy", "compact")]);
        let due = in_ms(1_000);
        let to = |topic: &str| addressed(Message::new("bad"), topic, due);
        let bad = [
            (to("output-missing"), "does not exist"),
            (
                to(&site.output).with_header(wire::PARTITION, "1"),
                "has no partition 1",
            ),
            (to(&compacted), "needs a key"),
            (
                addressed(Message::new([0; 2000]), &small, due),
                "max.message.bytes",
            ),
            (to(&site.state()), "the relay's own topics"),
            (to(&site.input), "the relay's own topics"),
            (to("__consumer_offsets"), "internal topics"),
            (to("elsewhere"), "allowed topics"),
            (Message::new("bad"), "X-Timebridge-When header is missing"),
        ];
        let good = |n: usize| site.record(&n.to_string(), due);
        let middle = bad.iter().map(|(record, _)| record.clone());
        let records = (0..50).map(good).chain(middle).chain((50..99).map(good));
        site.produce(&site.input, None, records);

        let variables = [("DELIVERY", delivery), ("ALLOW_TOPICS", "output-*")];
        site.finish(site.start("a", &variables), 99);
        assert_each_once(&site.read_all(&site.output, Isolation::Uncommitted), 99);
        let failed = site.read(&site.errors(), bad.len());
        assert_eq!(failed.len(), bad.len());
        for (original, reason) in bad {
            let is_it = |message: &&Message| message.encoded().starts_with(original.encoded());
            let explains = |record| cause(record).contains(reason);
            let mut explained = failed.iter().filter(|&r| explains(r)).map(|r| &r.message);
            assert!(explained.any(|message| is_it(&message)), "{reason}");
        }
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_that_fails_again_keeps_one_error_header() {
    let site = Site::new(1);
    let relay = site.start("a", &[]);
    site.produce(&site.input, None, [Message::new("bad")]);
    let first = site.read(&site.errors(), 1).remove(0).message;
    site.produce(&site.input, None, [first.clone()]);
    site.wait_pending(&relay, 0);
    assert_eq!(site.read(&site.errors(), 2)[1].message, first);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_at_the_brokers_size_limit_arrive_or_reach_the_error_topic_whole() {
    let site = Site::new(1);
    let large = Message::new(vec![b'x'; BROKER_LIMIT_BYTES - 200]);
    let records = [
        addressed(large.clone(), &site.output, in_ms(500)),
        addressed(large.clone(), "missing", in_ms(500)),
        large.clone(),
        site.record("small", in_ms(500)),
    ];
    site.produce(&site.input, None, records);

    let seen = site.finish(site.start("a", &[]), 2);
    assert_eq!(seen.len(), 2);
    assert_eq!((&seen[0].message, seen[1].text()), (&large, "small"));
    let failed = site.read(&site.errors(), 2);
    assert!(failed.iter().all(|r| r.message.value() == large.value()));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn what_the_error_topic_cannot_hold_leaves_its_cause_and_its_place_in_the_input() {
    let site = Site::new(1);
    site.create_topic(&site.errors(), 1, &[("max.message.bytes", "1000")]);
    // The first is plainly too large. Only the broker can tell about the second.
    let bad = [vec![0; 5000], vec![0; 990]].map(Message::new);
    site.produce(&site.input, None, bad);
    site.send_numbers(0..10, in_ms(0));

    assert_each_once(&site.finish(site.start("a", &[]), 10), 10);
    let failed = site.read(&site.errors(), 2);
    assert_eq!(failed.len(), 2);
    for (offset, stub) in failed.iter().enumerate() {
        let header = |name| str::from_utf8(stub.message.header(name).unwrap()).unwrap();
        assert!(cause(stub).starts_with("X-Timebridge-When header is missing"));
        assert_eq!(stub.message.value(), None);
        assert_eq!(header(wire::INPUT_TOPIC), site.input);
        assert_eq!(header(wire::INPUT_PARTITION), "0");
        assert_eq!(header(wire::INPUT_OFFSET), offset.to_string());
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_that_fit_a_small_limit_alone_are_not_batched_past_it() {
    let mut site = Site::new(1);
    site.output = unique("small");
    site.create_topic(&site.output, 1, &[("max.message.bytes", "4000")]);
    site.send_numbers(0..600, in_ms(0));
    let relay = site.start("a", &[]);
    site.wait_pending(&relay, 0);
    assert_eq!(relay.metric("aborted_transactions_total"), 0.0);
    assert_each_once(&site.finish(relay, 600), 600);
}
