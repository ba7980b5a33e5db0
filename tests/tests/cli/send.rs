use std::fs;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tourbillon_kafka::{Message, wire};
use tourbillon_tests::Isolation;

use crate::fixture::{Finish, INPUT, Mock, command, delayed};

fn input_of(mock: &Mock) -> Vec<Message> {
    let records = mock.read_all(INPUT, Isolation::Committed);
    records.into_iter().map(|seen| seen.message).collect()
}

#[test]
fn flags_become_one_record() {
    let mock = Mock::start();
    let flags =
        "send --to orders --at 2030-01-31T09:00Z --key k --value v --id i --partition 2 -H a=b=c";
    assert_eq!(
        command(&mock, flags).succeeds(),
        "Sent 1 record to timebridge.\n"
    );
    command(&mock, "send --to orders --after 5m --key k --null").succeeds();

    let first = Message::new("v")
        .with_key("k")
        .with_header("a", "b=c")
        .with_header(wire::TOPIC, "orders")
        .with_header(wire::UNTIL, "2030-01-31T09:00Z")
        .with_header(wire::PARTITION, "2")
        .with_header(wire::ID, "i");
    let second = Message::tombstone("k").with_header(wire::TOPIC, "orders");
    assert_eq!(
        input_of(&mock),
        [first, second.with_header(wire::FOR, "5m")]
    );
}

#[test]
fn what_the_relay_would_refuse_is_not_sent() {
    let mock = Mock::start();
    for (flags, cause) in [
        ("--to a --after 1s", "nothing to send"),
        ("--value v --to a", "--at or --after"),
        ("--value v --after 1s", "--to"),
        ("--value v --to a --after 5", "has no unit"),
        ("--value v --to a --at 2030-01-31T09:00", "no time zone"),
        (
            "--value v --to a --at 1896080400 --after 1s",
            "cannot be used with",
        ),
        ("--value v --to a/b --after 1s", "not a topic name"),
        ("--value v --to a --after 1s --id i", "needs a key"),
        (
            "--value v --to a --after 1s -H x-delayed-cancel=i",
            "the relay's own header",
        ),
        (
            "--value v --to a --after 1s --key k --id=",
            "an id has 1 to",
        ),
        ("--value v --to a --after 1,000ms", "thousands"),
        ("--value v --to timebridge-state --after 1s", "own topics"),
        ("--value v --to __consumer_offsets --after 1s", "internal"),
        ("--value v --to a --after 1s -X retries=0", "retries"),
        ("missing.jsonl", "cannot read missing.jsonl"),
        (".", "is a directory"),
    ] {
        command(&mock, &format!("send {flags}")).fails(2, cause);
    }
    let rehearsal = command(&mock, "send --value v --to a --after 1s --dry-run").succeeds();
    assert_eq!(rehearsal, "Would send 1 record to timebridge.\n");
    assert_eq!(input_of(&mock), []);
}

#[test]
fn json_lines_give_the_same_records_however_they_were_saved() {
    let clean = "{\"value\":\"é\",\"after\":\"1s\"}\n{\"value\":{\"n\":1},\"to\":\"b\"}\n";
    let untidy = "\u{feff}{ \"Value\": \"é\", \"AFTER\": \" 1s \" } \r\n\r\n  \r\n\
                  {\"value\":{\"n\":1},\"topic\":\"b\",\"id\":\"\"}";
    let utf16 = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for saved in [clean.into(), untidy.into(), utf16] {
        let mock = Mock::start();
        fs::write::<_, &Vec<u8>>(&file, &saved).unwrap();
        command(&mock, "send --to a --after 5m")
            .arg(file.path())
            .succeeds();
        command(&mock, "send --to a --after 5m -")
            .with_input(saved)
            .succeeds();
        let expected = [delayed("é", "a", "1s"), delayed("{\"n\":1}", "b", "5m")];
        assert_eq!(input_of(&mock), [expected.clone(), expected].concat());
    }
}

#[test]
fn one_bad_line_stops_the_whole_file() {
    let mock = Mock::start();
    let lines = "{\"value\":1}\n\n{\"value\":2,\"at\":\"\\u001b[2J\"}\n{\"\\u001b\":3}\n";
    let mut send = command(&mock, "send --to a --after 1s -");
    let errors = send
        .with_input(lines)
        .fails(2, "2 bad lines among 3, so nothing was sent");
    assert!(
        errors.contains("line 3: at:") && errors.contains("line 4:"),
        "{errors}"
    );
    assert!(!errors.contains('\x1b'));
    assert_eq!(input_of(&mock), []);
}

#[test]
fn a_file_larger_than_the_clients_queue_arrives_in_order() {
    let mock = Mock::start();
    let lines: String = (0..2_000)
        .map(|number| format!("{{\"value\":{number}}}\n"))
        .collect();
    let mut send = command(
        &mock,
        "send --to a --after 1s -X queue.buffering.max.messages=100 -",
    );
    assert_eq!(
        send.with_input(lines).succeeds(),
        "Sent 2000 records to timebridge.\n"
    );
    let expected = (0..2_000).map(|number| delayed(&number.to_string(), "a", "1s"));
    assert_eq!(input_of(&mock), expected.collect::<Vec<_>>());
}

#[test]
fn a_record_that_the_broker_refuses_is_a_failure() {
    let mock = Mock::start();
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    mock.cluster
        .request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let errors = command(&mock, "send --to a --after 1s --value v").fails(1, "max.message.bytes");
    assert!(errors.contains("Kafka confirmed 0 records"), "{errors}");
    mock.cluster
        .request_errors(RDKafkaApiKey::Produce, &[refusal]);
    let mut send = command(&mock, "send --to a --after 1s -");
    send.with_input("\n\n{\"value\":1}")
        .fails(1, "line 3 failed");
}

#[test]
fn now_and_a_negative_duration_are_times_and_an_id_is_trimmed_as_the_relay_does() {
    let mock = Mock::start();
    command(&mock, "send --to a --value v --after -5m").succeeds();
    let now_us = || tourbillon::Clock::system().now_us();
    let before_us = now_us();
    let mut send = command(&mock, "send --to a --value v --at Now --key k --id");
    send.arg(" i\u{a0}").succeeds();
    let input = input_of(&mock);
    assert_eq!(input[0], delayed("v", "a", "-5m"));
    let at_us = wire::parse_time(input[1].header(wire::UNTIL).unwrap()).unwrap();
    assert!((before_us..=now_us()).contains(&at_us));
    assert_eq!(input[1].header(wire::ID), Some("i\u{a0}".as_bytes()));
}

#[test]
fn a_line_that_is_too_large_for_any_topic_fails_a_dry_run() {
    let line = format!("{{\"value\":\"{}\"}}", "x".repeat(17 << 20));
    command(&Mock::start(), "send --to a --after 1s --dry-run -")
        .with_input(line)
        .fails(2, "line 1: the record takes");
}

#[test]
fn a_cancel_goes_to_every_partition_unless_it_has_a_key() {
    let mock = Mock::start();
    mock.cluster.create_topic("wide", 2, 1).unwrap();
    let cancel = |key, id| Message::from_parts(key, None, []).with_header(wire::CANCEL, id);
    assert_eq!(
        command(&mock, "cancel a b --kafka-topic wide").succeeds(),
        "Sent 2 cancels to wide.\n"
    );
    let written = mock.read_all("wide", Isolation::Committed);
    for partition in 0..2 {
        let here = written.iter().filter(|seen| seen.partition == partition);
        let here: Vec<_> = here.map(|seen| seen.message.clone()).collect();
        let marked = |id| cancel(None, id).with_header(wire::CANCEL_COPY, "all");
        assert_eq!(here, ["a", "b"].map(marked));
    }

    command(&mock, "cancel --id c --key k").succeeds();
    command(&mock, "cancel")
        .arg(" ")
        .fails(2, "an id has 1 to 1024 bytes");
    let expected = [cancel(Some(b"k"), "c")];
    assert_eq!(input_of(&mock), expected);
}
