//! What arrives, and when.

use std::time::{Duration, SystemTime};

use tourbillon_kafka::{Header, Message, wire};
use tourbillon_tests::Isolation;

use crate::fixture::*;

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_arrive_in_order_of_deadline_and_never_early() {
    for delivery in [EXACTLY_ONCE, AT_LEAST_ONCE] {
        let site = Site::new(1);
        let start = in_ms(2_000);
        let due = |n: usize| start + Duration::from_millis(3 * n as u64);
        let descending = (0..200).rev().map(|n| site.record(&n.to_string(), due(n)));
        site.produce(&site.input, None, descending);

        let seen = site.finish(site.start("a", &[("DELIVERY", delivery)]), 200);
        assert_each_once(&seen, 200);
        for (n, record) in seen.iter().enumerate() {
            assert_eq!(record.text(), n.to_string());
            let due_ms = tourbillon::to_micros(due(n)) as i64 / 1000;
            assert!(record.timestamp_ms.unwrap() >= due_ms, "{n} came early");
        }
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn past_times_and_a_short_delay_are_not_held_up_by_a_long_one() {
    let site = Site::new(1);
    let ago = |seconds| SystemTime::now() - Duration::from_secs(seconds);
    let after = |delay: &str| {
        let message = Message::new(delay).with_header(wire::FOR, delay);
        message.with_header(wire::TOPIC, &site.output)
    };
    let records = [
        after("1h"),
        site.record("two days ago", ago(2 * 86_400)),
        site.record("a second ago", ago(1)),
        site.record("now", ago(0)),
        after("100ms"),
    ];
    let relay = site.start("a", &[]);
    site.produce(&site.input, None, records);

    site.wait_pending(&relay, 1);
    let seen = site.read(&site.output, 4);
    assert_eq!(
        texts(&seen),
        ["two days ago", "a second ago", "now", "100ms"]
    );
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn key_value_and_other_headers_arrive_byte_for_byte_also_after_a_restore() {
    let site = Site::new(1);
    let header = |name, value| Header { name, value };
    let headers = [
        header(b"trace", Some(b"\x00\xff")),
        header(b"", None),
        header(b"\xff\xfe", Some(b"")),
        header(b"trace", None),
    ];
    let originals = [
        Message::from_parts(Some(b"\x00key"), Some(b"\xffvalue"), headers),
        Message::from_parts(None, None, []),
        Message::from_parts(Some(b""), Some(b""), []),
        Message::tombstone("key"),
    ];
    let output = site.topic("wide", 3);
    let due = in_ms(3_000);
    let input = |message| addressed(message, &output, due).with_header("x-delayed-partition", " 2");
    let mut first = site.start("a", &[]);
    site.produce(&site.input, None, originals.clone().map(input));
    site.wait_accepted();
    first.stop();

    let second = site.start("b", &[]);
    site.wait_pending(&second, 0);
    let seen = site.read(&output, 4);
    assert!(seen.iter().all(|record| record.partition == 2));
    assert!(seen.iter().map(|record| &record.message).eq(&originals));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_that_is_already_due_gets_no_state_record() {
    let site = Site::new(1);
    let relay = site.start("a", &[]);
    let stored = || {
        let state = site.read_all(&site.state(), Isolation::Committed);
        let is_stored = |message: &Message| message.key() != Some(PROGRESS_KEY);
        state.iter().filter(|r| is_stored(&r.message)).count()
    };
    // The first use of a destination waits for its check, and is stored meanwhile.
    let mut sent = 0;
    tourbillon_tests::wait_until("a record to go straight through", || {
        relay.wait_ready();
        let before = stored();
        site.send_numbers(sent..sent + 1, in_ms(0));
        sent += 1;
        site.read(&site.output, sent);
        stored() == before
    });
    assert_each_once(&site.finish(relay, sent), sent);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_overdue_backlog_drains_at_the_set_rate_after_a_restart() {
    let site = Site::new(2);
    site.send_numbers(0..3_000, in_ms(0));
    let mut slow = site.start("a", &[("MAX_RATE", "1")]);
    site.wait_accepted();
    assert!(slow.metric("oldest_overdue_seconds") > 0.0);
    slow.stop();

    let seen = site.finish(site.start("a", &[("MAX_RATE", "2000")]), 3_000);
    assert_each_once(&seen, 3_000);
    // A tenth of a second's worth may come at once, and a transaction may be slow to start.
    let [first_ms, last_ms] = [500, 2_999].map(|n| seen[n].timestamp_ms.unwrap());
    assert!(last_ms - first_ms >= 1_000, "{} ms", last_ms - first_ms);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_key_chooses_the_partition_as_librdkafka_does_and_replaces_nothing() {
    let mut site = Site::new(3);
    site.output = site.topic("wide", 3);
    let due = in_ms(1_000);
    let record = |n: usize| {
        let plain = site.record(&n.to_string(), due);
        let keyed = plain.with_key((n % 20).to_string());
        // Records with and without headers take different ways into the producer.
        match n % 3 {
            0 => keyed.with_header("trace", "1"),
            _ => keyed,
        }
    };
    site.produce(&site.input, None, (0..300).map(record));

    let seen = site.finish(site.start("a", &[]), 300);
    assert_each_once(&seen, 300);
    assert_eq!(site.placement(&site.output), site.placement(&site.input));
    for partition in 0..3 {
        let here = seen.iter().filter(|record| record.partition == partition);
        assert!(here.is_sorted_by_key(|record| record.text().parse::<usize>().unwrap()));
    }
}
