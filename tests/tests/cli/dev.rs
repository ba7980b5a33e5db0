use std::fs;

use serde_json::Value;
use tourbillon_kafka::{Message, wire};
use tourbillon_tests::wait_until;

use crate::fixture::{Finish, INPUT, command, delayed, dev_relay};

#[test]
fn the_printed_example_works_and_nothing_is_kept() {
    let temporary = tempfile::tempdir().unwrap();
    let (mut relay, kafka) = dev_relay(&[("TMPDIR", temporary.path().to_str().unwrap())]);
    let welcome = relay.output();
    assert!(welcome.contains("Nothing is kept"), "{welcome}");
    let example = welcome
        .lines()
        .find_map(|line| line.strip_prefix("  tourbillon "));
    command(&kafka, example.unwrap()).succeeds();

    wait_until("the delivery", || {
        relay.output().contains("delivered to greetings, ")
    });
    assert!(relay.output().ends_with(" late: key=- value=hello\n"));
    assert_eq!(kafka.read("greetings", 1)[0].message, Message::new("hello"));

    relay.signal("INT");
    assert!(relay.wait_exit().success());
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn named_topics_and_the_allow_list_are_honoured_and_logs_are_json() {
    let (mut relay, kafka) = dev_relay(&[
        ("KAFKA_TOPIC", "in"),
        ("KAFKA_STATE_TOPIC", "kept"),
        ("KAFKA_ERROR_TOPIC", "refused"),
        ("KAFKA_GROUP_ID", "ours"),
        ("ALLOW_TOPICS", "orders.*, other,"),
        ("LOG_FORMAT", "JSON\r"),
    ]);
    let records = [
        ("secret", "orders.eu", "0s"),
        ("b", "invoices", "0s"),
        ("c", "other", "1h"),
    ];
    kafka.produce(
        "in",
        Some(0),
        records.map(|(value, to, delay)| delayed(value, to, delay)),
    );
    assert_eq!(kafka.read("orders.eu", 1)[0].text(), "secret");
    assert_eq!(kafka.read("refused", 1)[0].text(), "b");
    wait_until("the group's offset", || {
        kafka.committed("ours", "in", 0) == Some(3)
    });
    let listed = command(&kafka, "list --kafka-state-topic kept").succeeds();
    assert!(listed.ends_with("\n1 pending record\n"), "{listed}");

    assert!(relay.stop().success());
    for line in relay.log().lines() {
        let event: Value = line.parse().unwrap();
        assert!(
            event["timestamp"].is_string() && event["level"].is_string(),
            "{line}"
        );
        assert!(!line.contains("secret"), "{line}");
    }
}

#[test]
fn records_cannot_write_to_the_terminal() {
    let (relay, kafka) = dev_relay(&[]);
    let hostile = "\x1b[2J\nforged";
    let good = delayed(hostile, "a", "0s").with_key(hostile);
    kafka.produce(
        INPUT,
        None,
        [good.clone(), good.with_header(wire::FOR, hostile)],
    );
    wait_until("both outcomes", || {
        relay.output().matches(" value=").count() == 2
    });
    assert!(
        relay
            .output()
            .contains("failed (X-Delayed-For header is invalid")
    );
    for text in [relay.output(), relay.log()] {
        assert!(
            !text.contains('\x1b') && !text.contains("\nforged"),
            "{text}"
        );
    }
}
