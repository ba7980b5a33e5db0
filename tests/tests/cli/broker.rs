//! What a mock cannot show: missing topics, transactions and signing in.

use std::fs;

use tourbillon_kafka::Message;
use tourbillon_tests::{
    Broker, Isolation, Kafka, PASSWORD, RelayProcess, USER, relay_command, unique, wait_until,
};

use crate::fixture::{Finish, command};

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn send_list_cancel_and_replay_work_with_an_exactly_once_relay() {
    let (kafka, data) = (Kafka::shared(), tempfile::tempdir().unwrap());
    let (input, late) = (unique("input"), unique("late"));
    let run = |arguments: &str| {
        let mut command = command(&kafka, arguments);
        command.env("KAFKA_TOPIC", &input);
        command
    };
    run("send --to a --after 1s --value v").fails(1, "start the relay, which creates it");
    run("list").fails(1, &format!("{input}-state does not exist"));

    let mut relay = relay_command(&kafka, &input, &data);
    let mut relay = RelayProcess::start(relay.env("KAFKA_TOPIC_PARTITIONS", "2"));
    relay.wait_ready();
    assert_eq!(relay.metric("partitions"), 2.0);

    run("send --to a --after 1h --key k --id far --value v").succeeds();
    wait_until("it to be listed", || {
        run("list").succeeds().contains(" far ")
    });
    run("cancel far").succeeds();
    wait_until("it to be gone", || run("list --json").succeeds().is_empty());

    run(&format!("send --to {late} --after 0s --value again")).succeeds();
    kafka.read(&format!("{input}-errors"), 1);
    kafka.create_topic(&late, 1, &[]);
    let mut replay = run(&format!("replay {input}-errors"));
    assert!(replay.succeeds().starts_with("Replayed 1 record "));
    assert_eq!(kafka.read(&late, 1)[0].message, Message::new("again"));
    assert!(replay.succeeds().starts_with("Replayed 0 records "));
    assert!(relay.stop().success());
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_replay_stops_at_a_missing_topic_and_resumes_there() {
    let kafka = Kafka::shared();
    let (letters, here, gone) = (
        kafka.topic("dlt", 1),
        kafka.topic("here", 1),
        unique("gone"),
    );
    let dead = |topic: &String| Message::new("v").with_header("kafka_dlt-original-topic", topic);
    kafka.produce(&letters, None, [&here, &gone, &here].map(dead));

    let mut replay = command(&kafka, &format!("replay {letters}"));
    replay.fails(
        1,
        &format!("stopped after 1 record: the topic {gone} does not exist"),
    );
    kafka.create_topic(&gone, 1, &[]);
    assert!(replay.succeeds().starts_with("Replayed 2 records "));
    assert_eq!(kafka.read_all(&here, Isolation::Committed).len(), 2);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn the_security_settings_sign_in_and_a_refusal_is_explained() {
    let broker = Broker::options().secured().start();
    let (input, closed) = (broker.topic("input", 1), broker.topic("closed", 1));
    broker.grant(&closed, &["Describe"]);
    let dir = tempfile::tempdir().unwrap();
    let (password, properties) = (dir.path().join("password"), dir.path().join("properties"));
    fs::write(&password, format!("{PASSWORD}\n")).unwrap();
    fs::write(
        &properties,
        format!("ssl.ca.location = {}\r\n", broker.ca_file().display()),
    )
    .unwrap();
    let secure = Kafka::at(broker.secure_address());
    let variables = [
        ("KAFKA_SECURITY_PROTOCOL", "sasl_ssl"),
        ("KAFKA_USERNAME", USER),
        ("KAFKA_CONFIG_FILE", properties.to_str().unwrap()),
        ("KAFKA_TOPIC", &input),
    ];
    let send = |flags: &str| {
        let mut send = command(
            &secure,
            &format!("send --to a --after 1h --value v {flags}"),
        );
        send.envs(variables);
        send
    };

    send("").env("KAFKA_PASSWORD", PASSWORD).succeeds();
    let mut by_file = send("--kafka-sasl-mechanism scram-sha-512");
    by_file.env("KAFKA_PASSWORD_FILE", &password).succeeds();
    by_file
        .env("KAFKA_TOPIC", &closed)
        .fails(1, "lacks the Write permission");
    let errors = send("--kafka-password hunter2 --timeout 3s").fails(1, "uthentication failed");
    assert!(!errors.contains("hunter2"));

    let mut relay = relay_command(&secure, &input, dir.path().join("data"));
    let relay = RelayProcess::start(relay.envs(variables).env("KAFKA_PASSWORD_FILE", &password));
    wait_until("both records to be accepted", || {
        relay.metric("pending") == 2.0
    });
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_file_is_sent_whole_or_not_at_all_to_a_topic_with_a_small_limit() {
    let (kafka, input) = (Kafka::shared(), unique("input"));
    kafka.create_topic(&input, 1, &[("max.message.bytes", "5000")]);
    let mut send = command(&kafka, "send --to a --after 1h -X linger.ms=100 -");
    send.env("KAFKA_TOPIC", &input);
    let small = "{\"value\":1}\n".repeat(1_000);
    let large = format!("{small}{{\"value\":\"{}\"}}", "x".repeat(5_000));
    send.with_input(large)
        .fails(2, "line 1001: the record takes");
    send.with_input(small).succeeds();
    assert_eq!(kafka.read_all(&input, Isolation::Committed).len(), 1_000);
}
