//! A real process on a real disk, killed at random points while it churns and compacts.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, thread};

use tourbillon::{Durability, Id, Scheduler};
use tourbillon_tests::{PATIENCE, Process, this_test};

const DIR: &str = "TOURBILLON_TEST_DIR";

fn open(dir: &Path, durability: Durability) -> Scheduler {
    let builder = Scheduler::builder()
        .durability(durability)
        .segment_bytes(8 << 10);
    builder.open(dir).unwrap()
}

/// Tells the parent of each change once it is confirmed, and of each removal before it starts.
fn churn(scheduler: Scheduler) {
    let compactor = scheduler.clone();
    thread::spawn(move || while compactor.queue().maintain().is_ok() {});
    let started = std::time::Instant::now();
    for n in (0u64..).take_while(|_| started.elapsed() < PATIENCE) {
        let far = scheduler.schedule_after(Duration::MAX, [1; 300]).unwrap();
        println!("> kept {far}");
        println!(
            "> kept {}",
            scheduler.schedule_at(UNIX_EPOCH, [1; 300]).unwrap()
        );
        if n % 20 != 0 {
            println!("> leaving {far}");
            scheduler.cancel(far).unwrap();
            println!("> gone {far}");
        }
        while let Some(delivery) = scheduler.try_recv().unwrap() {
            let id = delivery.id();
            println!("> leaving {id}");
            delivery.ack().unwrap();
            println!("> gone {id}");
        }
    }
}

fn survives_kills(durability: Durability) {
    if let Some(dir) = env::var_os(DIR) {
        return churn(open(dir.as_ref(), durability));
    }
    let dir = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    let mut said = BTreeMap::<Id, String>::new();
    for _ in 0..15 {
        let mut child = Process::spawn(this_test().env(DIR, dir.path()).stdout(Stdio::piped()));
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let (kill_at, mut heard) = (random.usize(1..600), 0);
        for line in lines.map(Result::unwrap) {
            let Some((word, id)) = line
                .strip_prefix("> ")
                .and_then(|rest| rest.split_once(' '))
            else {
                continue;
            };
            let before = said.insert(id.parse().unwrap(), word.into());
            assert!(
                word != "kept" || before.is_none(),
                "{id} was given out twice"
            );
            heard += 1;
            if heard == kill_at {
                child.kill().unwrap();
            }
        }
        assert!(heard >= kill_at, "the child stopped by itself");
        child.wait().unwrap();

        let scheduler = open(dir.path(), durability);
        for (&id, word) in &said {
            let is_intact = scheduler
                .get(id)
                .unwrap()
                .map(|record| record.payload() == [1; 300]);
            match word.as_str() {
                "kept" => assert_eq!(is_intact, Some(true), "{id} is lost"),
                "gone" => assert_eq!(is_intact, None, "{id} is back"),
                _ => assert_ne!(is_intact, Some(false)),
            }
        }
    }
    assert!(
        !dir.path().join("0000000001.seg").exists(),
        "nothing was compacted"
    );
}

#[test]
fn a_killed_process_loses_no_synced_change() {
    survives_kills(Durability::Synced);
}

#[test]
fn a_killed_process_loses_no_buffered_change() {
    survives_kills(Durability::Buffered { interval: PATIENCE });
}
