//! What is pending outlives the disk, the input and the group.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use futures::executor::block_on;
use rdkafka::admin::{AlterConfig, ResourceSpecifier};
use tourbillon_kafka::Message;
use tourbillon_tests::{Isolation, unique, wait_until};

use crate::fixture::*;

/// Has a relay accept `count` overdue records and stop with nearly all of them undelivered.
fn leave_pending(site: &Site, count: usize) {
    site.send_numbers(0..count, in_ms(0));
    let mut relay = site.start("a", &[("MAX_RATE", "1")]);
    site.wait_accepted();
    assert!(relay.stop().success());
}

fn create_state(site: &Site, settings: &[(&str, &str)]) {
    let roomy = [("max.message.bytes", "17825792")];
    site.create_topic(&site.state(), 1, &[settings, &roomy].concat());
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn pending_records_survive_the_inputs_retention_and_a_wiped_disk() {
    let site = Site::new(1);
    leave_pending(&site, 500);
    site.expire(&site.input, 0);
    let relay = site.start("wiped", &[]);
    site.wait_pending(&relay, 0);
    assert_eq!(relay.metric("expired_input_total"), 0.0);
    assert_each_once(&site.finish(relay, 500), 500);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_intact_cache_is_used_and_a_damaged_one_is_rebuilt() {
    let site = Site::new(1);
    leave_pending(&site, 500);
    let mut intact = site.start("a", &[("MAX_RATE", "1")]);
    intact.wait_ready();
    assert_eq!(intact.metric("restored_total"), 0.0);
    intact.stop();

    for file in fs::read_dir(site.dir("a").join("partition-0")).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        bytes.iter_mut().skip(5000).take(100).for_each(|b| *b ^= 1);
        fs::write(path, bytes).unwrap();
    }
    let rebuilt = site.start("a", &[]);
    site.wait_pending(&rebuilt, 0);
    assert!(rebuilt.metric("restored_total") >= 500.0);
    assert_each_once(&site.finish(rebuilt, 500), 500);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_group_with_no_offsets_delivers_nothing_again() {
    let site = Site::new(2);
    site.send_numbers(0..100, in_ms(0));
    site.finish(site.start("a", &[]), 100);
    let deleted = block_on(site.admin().delete_groups(&[&site.input], &patiently()));
    deleted.unwrap().remove(0).unwrap();

    site.send_numbers(100..110, in_ms(0));
    assert_each_once(&site.finish(site.start("wiped", &[]), 110), 110);

    let renamed = site.start("a", &[("KAFKA_GROUP_ID", &unique("group"))]);
    site.send_numbers(110..120, in_ms(0));
    site.read(&site.output, 120);
    wait_until("the new group to finish", || {
        renamed.metric("accepted_total") >= 10.0 && renamed.metric("pending") == 0.0
    });
    assert_each_once(&site.read(&site.output, 120), 120);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_state_topic_whose_first_offset_is_above_zero_is_restored() {
    let site = Site::new(1);
    let state = site.state();
    create_state(&site, &[]);
    site.produce(&state, None, vec![Message::tombstone("old"); 50]);
    site.expire(&state, 0);
    let compact = AlterConfig::new(ResourceSpecifier::Topic(&state))
        .set("cleanup.policy", "compact")
        .set("max.message.bytes", "17825792");
    let altered = block_on(site.admin().alter_configs([&compact], &patiently()));
    altered.unwrap().remove(0).unwrap();

    leave_pending(&site, 200);
    assert_each_once(&site.finish(site.start("wiped", &[]), 200), 200);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_state_topic_that_has_been_compacted_is_restored_into_a_stale_cache_and_an_empty_one() {
    let site = Site::new(1);
    let eager = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    create_state(&site, &eager);
    leave_pending(&site, 300);
    let mut other = site.start("b", &[]);
    site.wait_pending(&other, 0);
    let mut far = 0;
    wait_until("the delivered records to be compacted away", || {
        site.produce(&site.input, None, [site.record("distant", tomorrow())]);
        far += 1;
        let state = site.read_all(&site.state(), Isolation::Committed);
        let mut messages = state.iter().map(|record| &record.message);
        messages.all(|message| match (message.key(), message.value()) {
            (Some([0xf7, b't', b'b', ..]), Some(value)) => {
                value.array_windows().any(|text| text == b"distant")
            }
            _ => true,
        })
    });
    site.wait_pending(&other, far);
    other.stop();

    for instance in ["a", "wiped"] {
        let mut relay = site.start(instance, &[]);
        site.wait_pending(&relay, far);
        relay.stop();
    }
    assert_each_once(&site.read(&site.output, 300), 300);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_restore_finishes_although_a_member_joins_and_input_never_pauses() {
    let site = Site::new(4);
    leave_pending(&site, 40_000);
    let is_restored = AtomicBool::new(false);
    let (relays, sent) = thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut sent = 40_000;
            while !is_restored.load(Ordering::Relaxed) && sent < 200_000 {
                site.send_numbers(sent..sent + 20, in_ms(0));
                sent += 20;
            }
            sent
        });
        let first = site.start("b", &[("MAX_RATE", "1")]);
        wait_until("a restore to start", || first.metric("partitions") > 0.0);
        let relays = [first, site.start("c", &[("MAX_RATE", "1")])];
        for relay in &relays {
            wait_until("the restore to finish", || {
                relay.metric("partitions") == 2.0 && relay.metric("ready") == 1.0
            });
        }
        is_restored.store(true, Ordering::Relaxed);
        (relays, sender.join().unwrap())
    });
    for mut relay in relays {
        relay.stop();
    }
    assert_each_once(&site.finish(site.start("b", &[]), sent), sent);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_state_record_of_a_newer_version_stops_the_relay_and_is_named() {
    let site = Site::new(1);
    create_state(&site, &[("cleanup.policy", "compact")]);
    let records = [
        Message::new("ignored").with_key("not the relay's"),
        Message::new([2; 25]).with_key(PROGRESS_KEY),
    ];
    site.produce(&site.state(), None, records);
    let mut relay = site.start("a", &[]);
    assert!(!relay.wait_exit().success());
    assert!(relay.log().contains("cannot read offset 1 of"));
}
