//! How long delivery pauses when partitions change hands.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::daemon::Daemon;
use super::rig::{EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, SECOND_US, backlog, bare};
use crate::clock::{now_us, sleep_until};
use crate::cluster::{TIMEOUT, wait_until};
use crate::frame::{Goal, Row, Suite, Unit, format_count, median};

pub fn run(suite: &mut Suite, lab: &Lab) -> Result<()> {
    suite.case("takeover", |suite| takeover(suite, lab))?;
    suite.case("failover", |suite| {
        let pauses = (0..suite.rounds()).map(|_| failover_ns(suite, lab));
        let pause_ns = median(pauses.collect::<Result<Vec<_>>>()?);
        let row = Row::new("Relay failover after kill -9", Unit::Nanoseconds, pause_ns);
        suite.add(row.goal(Goal::Reach(15e9)));
        Ok(())
    })
}

fn takeover(suite: &mut Suite, lab: &Lab) -> Result<()> {
    let count = backlog(suite);
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let mut daemon = rig.start("only")?;
    rig.load(count)?;
    let (mut read, mut wiped, mut intact) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..suite.rounds() {
        read.push(bare::read_seconds(&rig.input, count)? * 1e9);
        daemon = restart(&mut rig, daemon, false, &mut intact)?;
        daemon = restart(&mut rig, daemon, true, &mut wiped)?;
    }
    let [read_ns, wiped_ns, intact_ns] = [read, wiped, intact].map(median);
    let path = |disk| {
        format!(
            "Relay take-over, {} pending, {disk}",
            format_count(count as f64)
        )
    };
    suite.add(
        Row::new(path("wiped disk"), Unit::Nanoseconds, wiped_ns)
            .against("bare read", read_ns)
            .goal(Goal::Times(0.5)),
    );
    suite.add(
        Row::new(path("cache intact"), Unit::Nanoseconds, intact_ns)
            .against("wiped disk", wiped_ns)
            .goal(Goal::Times(5.0)),
    );
    Ok(())
}

/// Notes the time from the start of the new process until every partition has delivered a record
/// that the old one stored last.
fn restart(rig: &mut Rig, old: Daemon, wipe: bool, times_ns: &mut Vec<f64>) -> Result<Daemon> {
    let due_us = store_probes(rig)?;
    old.stop()?;
    ensure!(
        now_us() < due_us,
        "the daemon was slow to stop, and may have delivered the probes"
    );
    if wipe && rig.data_dir("only").exists() {
        fs::remove_dir_all(rig.data_dir("only"))?;
    }
    sleep_until(due_us);
    let start_us = now_us();
    let new = rig.spawn("only")?;
    times_ns.push((rig.await_probes()?.last_us - start_us) as f64 * 1e3);
    Ok(new)
}

/// The time from the kill until every partition has delivered again.
fn failover_ns(suite: &Suite, lab: &Lab) -> Result<f64> {
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let victim = rig.start("victim")?;
    let _survivor = rig.spawn("survivor")?;
    wait_until(
        "both instances to own partitions",
        Duration::from_secs(60),
        || {
            let groups = lab
                .cluster
                .admin
                .inner()
                .fetch_group_list(Some(&rig.input), TIMEOUT)?;
            let members = groups.groups().iter().flat_map(|group| group.members());
            // An assignment that is not empty spells out the topic.
            let owners = members.filter(|member| {
                String::from_utf8_lossy(member.assignment().unwrap_or_default())
                    .contains(&*rig.input)
            });
            Ok(owners.count() == 2)
        },
    )?;
    rig.settle()?;
    let due_us = store_probes(&mut rig)?;
    sleep_until(due_us - SECOND_US / 10);
    let killed_us = now_us();
    drop(victim);
    ensure!(killed_us < due_us, "the probes fell due before the kill");
    Ok((rig.await_probes()?.last_us - killed_us) as f64 * 1e3)
}

/// Leaves a record pending on every partition, and returns when they fall due.
fn store_probes(rig: &mut Rig) -> Result<u64> {
    let due_us = now_us() + 3 * SECOND_US;
    rig.send_probes(due_us)?;
    rig.settle()?;
    Ok(due_us)
}
