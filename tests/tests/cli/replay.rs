use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Isolation, wait_until};

use crate::fixture::{Finish, INPUT, Mock, command, delayed, dev_relay};

fn mock_with(topics: &[(&str, i32)]) -> Mock {
    let mock = Mock::start();
    for &(topic, partitions) in topics {
        mock.cluster.create_topic(topic, partitions, 1).unwrap();
    }
    mock
}

fn dead(original: &Message, topic: &str, partition: i32) -> Message {
    (original.clone())
        .with_header("kafka_dlt-original-topic", topic)
        .with_header("kafka_dlt-original-partition", partition.to_be_bytes())
        .with_header("kafka_dlt-exception-message", "it broke\x1b[2J")
}

#[test]
fn a_dead_letter_returns_to_its_partition_as_it_was_and_only_once() {
    let mock = mock_with(&[("orders", 3), ("orders-dlt", 2)]);
    let original = Message::new("v").with_key("k").with_header("trace", "1");
    mock.produce("orders-dlt", Some(1), [dead(&original, "orders", 2)]);

    let replay = |flags| command(&mock, &format!("replay orders-dlt {flags}")).succeeds();
    assert_eq!(replay(""), "Replayed 1 record from orders-dlt.\n");
    assert_eq!(replay(""), "Replayed 0 records from orders-dlt.\n");
    let returned = mock.read_all("orders", Isolation::Committed);
    assert_eq!(returned.len(), 1);
    assert_eq!(
        (returned[0].partition, &returned[0].message),
        (2, &original)
    );

    assert_eq!(
        replay("--all --to timebridge"),
        "Replayed 1 record from orders-dlt.\n"
    );
    assert_eq!(mock.read("timebridge", 1)[0].message, original);
}

#[test]
fn an_error_record_returns_to_the_input_that_its_topic_is_named_after() {
    let mock = mock_with(&[("jobs", 1), ("jobs-errors", 1)]);
    let original = delayed("v", "orders", "5m");
    mock.produce(
        "jobs-errors",
        None,
        [original.clone().with_header(wire::ERROR, "no topic")],
    );
    command(&mock, "replay jobs-errors").succeeds();
    assert_eq!(mock.read("jobs", 1)[0].message, original);
    command(&mock, "replay jobs-errors --all --kafka-topic timebridge").succeeds();
    assert_eq!(mock.read("timebridge", 1)[0].message, original);
}

#[test]
fn nothing_is_replayed_into_the_state_topic() {
    let mock = mock_with(&[("jobs-errors", 1), ("jobs-state", 1)]);
    let failed = delayed("v", "orders", "5m").with_header(wire::ERROR, "no topic");
    mock.produce("jobs-errors", None, [failed]);
    command(&mock, "replay jobs-errors --to jobs-state").fails(1, "the relay's state topic");
    assert!(mock.read_all("jobs-state", Isolation::Committed).is_empty());
}

#[test]
fn a_dry_run_shows_each_record_and_changes_nothing() {
    let mock = mock_with(&[("orders", 1), ("orders-dlt", 1)]);
    mock.produce(
        "orders-dlt",
        None,
        [dead(&Message::new("v").with_key("k"), "orders", 0)],
    );
    let expected = "PARTITION  OFFSET  KEY  TO      CAUSE\n\
                    0          0       k    orders  it broke\\u{1b}[2J\n\
                    Would replay 1 record from orders-dlt.\n";
    assert_eq!(
        command(&mock, "replay orders-dlt --dry-run").succeeds(),
        expected
    );
    assert_eq!(mock.read_all("orders", Isolation::Committed), []);
    assert_eq!(mock.committed("tourbillon-replay", "orders-dlt", 0), None);
}

#[test]
fn a_replay_that_feeds_its_own_topic_stops_at_the_end_it_first_saw() {
    let mock = mock_with(&[("loop", 1)]);
    mock.produce("loop", None, vec![dead(&Message::new("v"), "loop", 0); 500]);
    assert_eq!(
        command(&mock, "replay loop").succeeds(),
        "Replayed 500 records from loop.\n"
    );
    assert_eq!(mock.read_all("loop", Isolation::Committed).len(), 1_000);
}

#[test]
fn a_record_with_no_origin_is_reported_and_holds_up_no_other() {
    let mock = mock_with(&[("orders", 1), ("orders-dlt", 1)]);
    let from_a_partition_that_is_gone = dead(&Message::new("v"), "orders", 7);
    mock.produce(
        "orders-dlt",
        None,
        [Message::new("stray"), from_a_partition_that_is_gone],
    );
    command(&mock, "replay orders-dlt").fails(1, "skipped partition 0, offset 0: no header");
    assert_eq!(mock.read("orders", 1)[0].text(), "v");
}

#[test]
fn a_record_that_would_replace_a_pending_one_is_skipped() {
    let (relay, kafka) = dev_relay(&[]);
    let named = |id, delay| {
        delayed("v", "a", delay)
            .with_key("k")
            .with_header(wire::ID, id)
    };
    let cause = "long ".repeat(20);
    let failed = |id| named(id, "2h").with_header(wire::ERROR, &cause);
    kafka.produce(INPUT, None, [named("taken", "1h")]);
    kafka.produce("timebridge-errors", None, ["taken", "free"].map(failed));
    wait_until("one to be pending", || relay.metric("pending") == 1.0);

    let (table, _) = command(&kafka, "replay timebridge-errors --dry-run").exits(1);
    assert!(
        table.contains(&cause) && table.contains("would replace"),
        "{table}"
    );
    command(&kafka, "replay timebridge-errors").fails(1, "would replace the pending record");
    let input = kafka.read_all(INPUT, Isolation::Committed);
    let input: Vec<_> = input.into_iter().map(|seen| seen.message).collect();
    assert_eq!(input, [named("taken", "1h"), named("free", "2h")]);
}
