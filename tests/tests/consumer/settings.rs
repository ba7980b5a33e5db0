//! Settings that cannot work. None of these tests reaches a broker.

use std::time::Duration;

use tourbillon::Scheduler;
use tourbillon_kafka::consumer::{Builder, GroupProtocol};
use tourbillon_kafka::{Connection, Consumer, Route};
use tourbillon_tests::free_port;

const SECOND: Duration = Duration::from_secs(1);

fn nowhere() -> Connection {
    Connection::new(format!("127.0.0.1:{}", free_port()))
}

fn builder(connection: &Connection) -> Builder {
    Consumer::builder(connection, "group").route(Route::new("orders"))
}

#[track_caller]
fn assert_refused(builder: Builder, words: &str) {
    let error = builder.build().unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn group_settings_that_cannot_work_are_refused_with_the_reason() {
    let base = || builder(&nowhere());
    let kip848 = || base().protocol(GroupProtocol::Kip848);
    for (builder, words) in [
        (
            base().heartbeat_interval(45 * SECOND),
            "would expire between heartbeats",
        ),
        (
            base().session_timeout(301 * SECOND),
            "must not exceed max_poll_interval",
        ),
        (
            base().max_poll_interval(5 * SECOND).max_wait(5 * SECOND),
            "use up max_poll_interval",
        ),
        (base().max_poll_interval(Duration::MAX), "max_poll_interval"),
        (base().max_wait(Duration::ZERO), "max_wait"),
        (base().fetch_min_bytes(usize::MAX), "fetch.max.bytes"),
        (base().max_poll_records(0), "max_poll_records"),
        (base().concurrency(0), "concurrency"),
        (base().look_ahead_bytes(0), "look_ahead_bytes"),
        (base().commit_interval(Duration::ZERO), "commit_interval"),
        (base().commit_timeout(Duration::ZERO), "commit_timeout"),
        (base().shutdown_timeout(Duration::MAX), "shutdown_timeout"),
        (kip848().session_timeout(10 * SECOND), "the broker decides"),
        (kip848().heartbeat_interval(SECOND), "the broker decides"),
    ] {
        assert_refused(builder, words);
    }
}

#[test]
fn properties_that_would_break_a_guarantee_are_refused_by_name() {
    for (name, value) in [
        ("enable.auto.commit", "true"),
        ("enable.auto.offset.store", "true"),
        ("auto.offset.reset", "error"),
        ("session.timeout.ms", "10000"),
        ("group.id", "another"),
        ("partition.assignment.strategy", "range"),
        ("no.such.property", "1"),
    ] {
        assert_refused(builder(&nowhere().set(name, value)), name);
    }
}

#[test]
fn routes_that_cannot_work_are_refused_with_the_reason() {
    let with = |route| builder(&nowhere()).route(route);
    assert_refused(Consumer::builder(&nowhere(), "group"), "there is none");
    assert_refused(
        Consumer::builder(&nowhere(), " ").route(Route::new("a")),
        "group",
    );
    assert_refused(with(Route::new(" orders\n")), "has two");
    assert_refused(with(Route::new("^orders.*")), "not a topic name");
    assert_refused(with(Route::new("a").weight(0)), "starve");
    assert_refused(with(Route::new("a").rate_limit(0)), "rate_limit");
    assert_refused(
        with(Route::new("a").dead_letters_to("a")),
        "come straight back",
    );
    let (a, b) = (
        Route::new("a").dead_letters_to("b"),
        Route::new("b").dead_letters_to("a"),
    );
    assert_refused(with(a.clone()).route(b.clone()), "come straight back");
    with(a).route(b.delay(SECOND)).build().unwrap();

    let folder = tempfile::tempdir().unwrap();
    let scheduler = Scheduler::open(&folder).unwrap();
    let parking = |topic| Route::new(topic).park_in(scheduler.clone());
    assert_refused(with(parking("a")).route(parking("b")), "share a scheduler");
}

#[test]
fn a_connection_made_for_a_producer_serves_a_consumer_too() {
    let connection = nowhere()
        .set("message.max.bytes", "50000000")
        .set("linger.ms", "20");
    let consumer = builder(&connection).route(Route::new("a").dead_letters());
    consumer.build().unwrap().close().unwrap();
}

#[test]
fn a_handle_refuses_unknown_topics_and_zeros() {
    let consumer = builder(&nowhere()).build().unwrap();
    let handle = consumer.handle();
    assert!(
        handle
            .set_weight("other", 1)
            .unwrap_err()
            .to_string()
            .contains("no route")
    );
    assert!(handle.set_weight("orders", 0).is_err());
    assert!(handle.set_rate_limit("orders", Some(0)).is_err());
    handle.set_rate_limit("orders", None).unwrap();
}

#[test]
fn a_fetch_limit_can_be_below_the_limit_for_producing() {
    builder(&nowhere().set("fetch.max.bytes", "500000"))
        .build()
        .unwrap();
}
