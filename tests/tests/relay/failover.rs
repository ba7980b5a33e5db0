//! Instances that are killed, frozen, stopped and added while records flow.

use tourbillon_tests::{Isolation, RelayProcess, wait_until};

use crate::fixture::*;

/// Keeps a relay in one transaction after another for as long as a test needs, and no test waits
/// for the rest at this pace.
const STEADY: (&str, &str) = ("MAX_RATE", "200");

const COUNT: usize = 20_000;

/// Two instances that have a share of the partitions each, and are delivering.
fn pair(site: &Site, variables: &[(&str, &str)]) -> [RelayProcess; 2] {
    let pair = ["a", "b"].map(|name| site.start(name, variables));
    wait_until("the partitions to be shared", || {
        let has_half = |relay: &RelayProcess| relay.metric("partitions") == 2.0;
        pair.iter().all(has_half)
    });
    site.send_numbers(0..COUNT, in_ms(200));
    pair.iter().for_each(|relay| wait_delivering(relay, 20));
    pair
}

/// Kills and restarts each of two instances, and wipes the disk of one.
fn survive_kills(site: &Site, delivery: &str) -> RelayProcess {
    let variables = [STEADY, ("DELIVERY", delivery)];
    let [a, b] = pair(site, &variables);
    drop(a);
    let a = site.start("a", &variables);
    wait_delivering(&a, 20);
    drop(b);
    std::fs::remove_dir_all(site.dir("b")).unwrap();
    let b = site.start("b", &variables);
    wait_delivering(&b, 20);
    drop((a, b));
    site.start("a", &[("DELIVERY", delivery)])
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn two_instances_that_are_killed_deliver_each_record_once() {
    let site = Site::new(4);
    let last = survive_kills(&site, EXACTLY_ONCE);
    assert_each_once(&site.finish(last, COUNT), COUNT);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn without_transactions_kills_lose_nothing() {
    let site = Site::new(4);
    let last = survive_kills(&site, AT_LEAST_ONCE);
    assert_eq!(lost(&site.finish(last, COUNT), COUNT), 0);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_instance_that_wakes_after_its_partitions_have_moved_delivers_nothing_again() {
    let site = Site::new(4);
    let [mut frozen, mut other] = pair(&site, &[STEADY]);
    frozen.signal("STOP");
    other.stop();
    let heir = site.start("b", &[]);
    site.wait_pending(&heir, 0);
    let before = site.read_all(&site.output, Isolation::Uncommitted).len();

    // Its cache still holds thousands of overdue records.
    frozen.signal("CONT");
    wait_until("the frozen instance to rejoin", || {
        let is_back = heir.metric("partitions") == 2.0 && frozen.metric("partitions") == 2.0;
        is_back && frozen.metric("ready") == 1.0 && frozen.metric("pending") == 0.0
    });
    assert!(frozen.stop().success());
    assert_each_once(&site.finish(heir, COUNT), COUNT);
    let after = site.read_all(&site.output, Isolation::Uncommitted).len();
    assert_eq!(after, before, "it wrote copies that were then aborted");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn partitions_that_move_away_and_back_in_good_order_repeat_nothing_in_either_mode() {
    for delivery in [EXACTLY_ONCE, AT_LEAST_ONCE] {
        let site = Site::new(4);
        let [mut a, mut b] = pair(&site, &[STEADY, ("DELIVERY", delivery)]);
        assert!(b.stop().success());
        wait_until("the partitions to move", || {
            a.metric("partitions") == 4.0 && a.metric("ready") == 1.0
        });
        wait_delivering(&a, 20);
        assert!(a.stop().success());

        site.finish(site.start("b", &[("DELIVERY", delivery)]), COUNT);
        assert_each_once(&site.read_all(&site.output, Isolation::Uncommitted), COUNT);
    }
}
