//! Cancelling and replacing by id.

use std::time::SystemTime;

use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Isolation, wait_until};

use crate::fixture::*;

fn named(site: &Site, id: &str, value: &str, due: SystemTime) -> Message {
    let record = site.record(value, due);
    record.with_key("key").with_header(wire::ID, id)
}

fn cancel(id: &str) -> Message {
    Message::from_parts(None, None, []).with_header(wire::CANCEL, id)
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn only_the_last_version_arrives_and_a_cancelled_record_never_returns() {
    for delivery in [EXACTLY_ONCE, AT_LEAST_ONCE] {
        let site = Site::new(1);
        let mut first = site.start("a", &[("DELIVERY", delivery)]);
        let versions = ["a", "b", "c"].map(|id| named(&site, id, "old", tomorrow()));
        site.produce(&site.input, None, versions);
        site.wait_pending(&first, 3);
        site.produce(&site.input, None, [cancel("b")]);
        site.wait_pending(&first, 2);
        first.stop();

        let second = site.start("wiped", &[("DELIVERY", delivery)]);
        site.wait_pending(&second, 2);
        let changes = [cancel("c"), named(&site, "a", "new", in_ms(100))];
        site.produce(&site.input, None, changes);
        site.wait_pending(&second, 0);
        assert_eq!(second.metric("cancelled_total"), 1.0);
        assert_eq!(second.metric("replaced_total"), 1.0);
        assert_eq!(texts(&site.finish(second, 1)), ["new"]);
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_cancel_that_waited_in_the_input_while_the_relay_was_down_wins() {
    let site = Site::new(1);
    // At one a second, nearly all of these stay overdue until the relay is stopped.
    let overdue = (0..200).map(|n| named(&site, &n.to_string(), &n.to_string(), in_ms(0)));
    site.produce(&site.input, None, overdue);
    let mut first = site.start("a", &[("MAX_RATE", "1")]);
    site.wait_accepted();
    first.stop();

    // Far more input than one round accepts lies before the cancels.
    let filler = (0..20_000).map(|n| cancel(&format!("unknown-{n}")));
    let filler = filler.map(|cancel| cancel.with_header(wire::CANCEL_COPY, "yes"));
    let cancels = (100..200).map(|n| cancel(&n.to_string()));
    site.produce(&site.input, None, filler.chain(cancels));
    assert_each_once(&site.finish(site.start("a", &[]), 100), 100);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_cancel_on_another_partition_is_copied_once_and_spares_later_records() {
    let site = Site::new(3);
    let relay = site.start("a", &[]);
    site.produce(&site.input, Some(0), [named(&site, "a", "old", tomorrow())]);
    site.wait_pending(&relay, 1);
    site.produce(&site.input, Some(1), [cancel("a")]);
    wait_until("the cancel", || relay.metric("cancelled_total") == 1.0);
    site.wait_pending(&relay, 0);

    let input = site.read_all(&site.input, Isolation::Committed);
    let is_copy = |message: &Message| message.header(wire::CANCEL_COPY).is_some();
    let mut copies: Vec<_> = input.iter().filter(|r| is_copy(&r.message)).collect();
    copies.sort_by_key(|copy| copy.partition);
    let partitions: Vec<_> = copies.iter().map(|copy| copy.partition).collect();
    assert_eq!(partitions, [0, 2]);

    // The same copy, had it been slower than the next version.
    let late = [
        named(&site, "a", "new", in_ms(0)),
        copies[0].message.clone(),
    ];
    site.produce(&site.input, Some(0), late);
    assert_eq!(texts(&site.finish(relay, 1)), ["new"]);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_record_with_an_id_is_not_held_up_by_a_transaction_marker_at_the_end_of_the_input() {
    let site = Site::new(2);
    let relay = site.start("a", &[]);
    site.produce(&site.input, Some(0), [named(&site, "a", "a", in_ms(1_500))]);
    // Its copy is written in a transaction, whose marker then ends partition 0.
    site.produce(&site.input, Some(1), [cancel("unknown")]);
    assert_eq!(texts(&site.finish(relay, 1)), ["a"]);
}
