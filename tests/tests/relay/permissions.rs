//! A broker that denies everything but what `docs/relay-production.md` lists.

use std::process::Command;

use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Broker, Isolation, PASSWORD, RelayProcess, USER, java};

use crate::fixture::*;

fn allow(broker: &Broker, rule: &str) {
    let mut command = java("org.apache.kafka.tools.AclCommand");
    command.args(["--bootstrap-server", broker.address(), "--add"]);
    command.args(["--allow-principal", &format!("User:{USER}")]);
    let output = command.args(rule.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn signed_in(site: &Site, broker: &Broker) -> Command {
    let mut command = site.command("a");
    command
        .env("KAFKA_BROKERS", broker.secure_address())
        .env("KAFKA_SECURITY_PROTOCOL", "SASL_SSL")
        .env("KAFKA_SASL_MECHANISM", "SCRAM-SHA-512")
        .env("KAFKA_USERNAME", USER)
        .env("KAFKA_PASSWORD", PASSWORD)
        .arg(format!("-Xssl.ca.location={}", broker.ca_file().display()));
    command
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn the_documented_permissions_are_enough_and_a_missing_one_is_named() {
    let options = Broker::options().secured();
    let broker = options
        .set("allow.everyone.if.no.acl.found", "false")
        .start();
    let site = Site::on(&broker, 2);
    let (input, state, errors, output) = (&site.input, site.state(), site.errors(), &site.output);
    let compact = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "17825792"),
    ];
    site.create_topic(&state, 2, &compact);
    site.create_topic(&errors, 1, &[]);
    let (small, hidden, read_only) = ("small", site.topic("hidden", 1), site.topic("seen", 1));
    site.create_topic(small, 1, &[("max.message.bytes", "2000")]);
    let refused = |delivery, reason: &str| {
        let mut relay = RelayProcess::start(signed_in(&site, &broker).env("DELIVERY", delivery));
        assert!(!relay.wait_exit().success());
        assert!(relay.log().contains(reason), "{reason:?} is not in the log");
    };

    refused(
        AT_LEAST_ONCE,
        &format!("Describe permission on the topic {input:?}"),
    );
    let written = format!("--topic {input} --topic {state} --topic {errors} --topic {output}");
    allow(
        &broker,
        &format!("--operation Write {written} --topic {small}"),
    );
    refused(
        AT_LEAST_ONCE,
        &format!("DescribeConfigs permission on the topic {state:?}"),
    );
    allow(
        &broker,
        &format!("--operation DescribeConfigs --topic {state}"),
    );
    refused(
        AT_LEAST_ONCE,
        &format!("Read permission on the topic {input:?}"),
    );
    allow(
        &broker,
        &format!("--operation Read --topic {input} --topic {state} --topic {read_only}"),
    );
    refused(
        AT_LEAST_ONCE,
        &format!("Read permission on the group {input:?}"),
    );
    allow(&broker, &format!("--operation Read --group {input}"));
    refused(EXACTLY_ONCE, "Write permission on the transactional id");
    let prefixed = "--resource-pattern-type prefixed";
    allow(
        &broker,
        &format!("--operation Write --transactional-id {input}- {prefixed}"),
    );

    let due = in_ms(1_000);
    let forbidden = [&hidden, &read_only].map(|to| addressed(Message::new("bad"), to, due));
    let stray_cancel = Message::new("").with_header(wire::CANCEL, "unknown");
    site.produce(input, None, forbidden.into_iter().chain([stray_cancel]));
    site.send_numbers(0..99, due);
    let relay = RelayProcess::start(&mut signed_in(&site, &broker));
    site.wait_pending(&relay, 0);
    assert_each_once(&site.read_all(output, Isolation::Uncommitted), 99);
    let failed = site.read(&errors, 2);
    assert!(
        failed
            .iter()
            .all(|record| cause(record).contains("is forbidden"))
    );

    // The relay may not read this topic's limit, so only trials can find the one that is too large.
    let sized = |n: usize| {
        Message::new(format!(
            "{n:0width$}",
            width = if n == 40 { 3000 } else { 100 }
        ))
    };
    site.produce(
        input,
        Some(0),
        (0..41).rev().map(|n| addressed(sized(n), small, due)),
    );
    site.wait_pending(&relay, 0);
    assert_each_once(&site.read(small, 40), 40);
    let failed = site.read(&errors, 3);
    assert_eq!(failed.len(), 3);
    assert!(
        cause(&failed[2]).contains("too large"),
        "{}",
        cause(&failed[2])
    );
}
