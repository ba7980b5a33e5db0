use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;
use tourbillon_tests::{RelayProcess, relay_command, wait_until};

use crate::fixture::{Finish, INPUT, silent_broker};

/// A relay that gets as far as waiting for Kafka, and what must outlive it.
fn relay() -> (Command, (TcpListener, TempDir)) {
    let ((listener, kafka), data) = (silent_broker(), tempfile::tempdir().unwrap());
    (relay_command(&kafka, INPUT, &data), (listener, data))
}

fn log_of(command: &mut Command) -> String {
    let mut relay = RelayProcess::start(command);
    relay.wait_for_log("serving");
    assert!(relay.stop().success());
    relay.log()
}

#[test]
fn a_flag_beats_its_variable_which_beats_the_default_and_blank_is_unset() {
    let (mut command, (_listener, data)) = relay();
    command
        .current_dir(&data)
        .args(["--kafka-topic", "flag"])
        .env("KAFKA_ERROR_TOPIC", " variable\r")
        .env("DELIVERY", "At-Least-Once ")
        .env("BACKEND", "Memory")
        .env("SCHEDULER_POLL_INTERVAL_SECONDS", "0")
        .envs(
            [
                "KAFKA_GROUP_ID",
                "KAFKA_STATE_TOPIC",
                "DATA_DIR",
                "MAX_RATE",
            ]
            .map(|name| (name, "")),
        );
    let log = log_of(&mut command);
    let expected = "topic=flag group=timebridge state_topic=flag-state error_topic=variable \
                    delivery=AtLeastOnce data_dir=tourbillon-data";
    assert!(log.contains(expected), "{log}");
    assert!(data.path().join("tourbillon-data").is_dir());
}

#[test]
fn a_wrong_setting_stops_the_start_and_is_named() {
    for (variable, value, cause) in [
        ("BACKEND", "mongodb", "docs/migrating.md"),
        ("BACKEND", "Couchbase", "docs/migrating.md"),
        ("BACKEND", "redis", "unset it"),
        ("DELIVERY", "twice", "exactly-once, at-least-once"),
        ("LOG_LEVEL", "loud", "--log-level"),
        ("LOG_FORMAT", "xml", "text, json"),
        ("KAFKA_TOPIC", "a b", "not a topic name"),
        ("KAFKA_ERROR_TOPIC", INPUT, "must differ"),
        ("KAFKA_TOPIC_PARTITIONS", "0", "--kafka-topic-partitions"),
        ("KAFKA_SECURITY_PROTOCOL", "TLS", "security.protocol"),
        ("KAFKA_CONFIG_FILE", "missing", "KAFKA_CONFIG_FILE"),
        (
            "SCHEDULER_POLL_INTERVAL_SECONDS",
            "NaN",
            "number of seconds",
        ),
        (
            "SCHEDULER_MAX_BATCH_SIZE",
            "-1",
            "--scheduler-max-batch-size",
        ),
        ("MAX_RATE", "0", "--max-rate"),
        ("ALLOW_TOPICS", ",", "matches no topic"),
    ] {
        let (mut command, _kept) = relay();
        command.env(variable, value).fails(2, cause);
    }
}

#[test]
fn a_property_that_would_break_a_guarantee_is_refused_by_name() {
    for (name, value) in [
        ("enable.auto.commit", "true"),
        ("acks", "0"),
        ("no.such.thing", "1"),
    ] {
        let (mut command, _kept) = relay();
        command.arg(format!("-X{name}={value}")).fails(2, name);
    }
}

#[test]
fn the_log_holds_no_password_even_when_it_holds_everything_else() {
    let (mut command, _kept) = relay();
    command
        .args(["-X", "debug=conf,security", "--log-level", "trace"])
        .env("KAFKA_USERNAME", "relay")
        .env("KAFKA_PASSWORD", "hunter2");
    let log = log_of(&mut command);
    assert!(
        log.contains("the user name is unused") && !log.contains("hunter2"),
        "{log}"
    );
}

#[test]
fn a_port_that_is_taken_is_named_and_http_can_be_off() {
    let (mut command, (taken, data)) = relay();
    let address = taken.local_addr().unwrap().to_string();
    command
        .env("HTTP_LISTEN", &address)
        .fails(1, &format!("cannot serve HTTP on {address}"));

    command
        .env("HTTP_LISTEN", "OFF")
        .env("DATA_DIR", data.path().join("second"));
    let mut relay = RelayProcess::start(&mut command);
    wait_until("the data directory", || data.path().join("second").exists());
    assert!(relay.stop().success());
    assert!(!relay.log().contains("serving"));
}

#[test]
fn a_higher_log_level_hides_the_start_but_not_the_failure() {
    let (mut command, _kept) = relay();
    command
        .env("LOG_LEVEL", "WARNING")
        .env("LOG_FORMAT", "json")
        .env("KAFKA_STATE_TOPIC", INPUT);
    let event: serde_json::Value = command.fails(2, "must differ").parse().unwrap();
    assert_eq!(event["level"], "ERROR");
}

#[test]
fn two_relays_cannot_share_a_data_directory() {
    let (mut command, (_listener, data)) = relay();
    let first = RelayProcess::start(&mut command);
    first.wait_for_log("serving");
    let mut second = RelayProcess::start(&mut command);
    assert!(!second.wait_exit().success());
    assert!(
        second
            .log()
            .lines()
            .last()
            .unwrap()
            .contains(data.path().to_str().unwrap())
    );
}
