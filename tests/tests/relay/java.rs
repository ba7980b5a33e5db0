//! Kafka's Java client, with its defaults, on both sides.

use std::collections::BTreeSet;

use tourbillon_tests::{Isolation, RelayProcess, java};

use crate::fixture::*;

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn what_java_partitions_arrives_once_for_a_java_reader_and_not_again_after_a_restart() {
    let mut site = Site::new(3);
    site.output = site.topic("wide", 3);
    let mut first = RelayProcess::start(site.command("a").arg("-Xpartitioner=murmur2_random"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/relay/JavaClient.java");
    let arguments = [site.address(), &site.input, &site.output, "300"];
    let output = java(source).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let seen: BTreeSet<_> = printed.lines().map(String::from).collect();
    let expected = (0..300).map(|n| format!("key-{n} {n} 1 trace"));
    assert_eq!(seen, expected.collect());
    assert_eq!(site.placement(&site.output), site.placement(&site.input));

    assert!(first.stop().success());
    site.finish(site.start("wiped", &[]), 300);
    assert_each_once(&site.read_all(&site.output, Isolation::Uncommitted), 300);
}
