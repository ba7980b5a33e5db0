//! The binary, as a user runs it.

use std::fs;
use std::process::{Command, Output};

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tourbillon-sim"));
    command.args(arguments.split_whitespace());
    command
}

fn run(arguments: &str) -> Output {
    command(arguments).output().unwrap()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// What a run prints, its JSON and its plot.
fn outputs(arguments: &str) -> [String; 3] {
    let folder = tempfile::tempdir().unwrap();
    let mut command = command(&format!("{arguments} --json report --svg plot"));
    let output = command.current_dir(&folder).output().unwrap();
    let printed = text(output.stdout);
    assert!(output.status.success(), "{printed}");
    let saved = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    [printed, saved("report"), saved("plot")]
}

#[test]
fn without_an_argument_it_lists_the_scenarios() {
    let list = text(run("").stdout);
    let names = "rebalance shutdown slow-handler outage power-loss clock-step priority max-wait \
                 relay swarm";
    let listed = list.lines().skip(2);
    let listed = listed.filter_map(|line| line.split_whitespace().next());
    assert!(listed.eq(names.split(' ')), "{list}");
}

#[test]
fn a_seed_gives_the_same_bytes_in_every_process_and_another_seed_does_not() {
    for scenario in ["rebalance", "outage", "power-loss", "relay"] {
        let of_seed = |seed| outputs(&format!("{scenario} --rate 3 --seed {seed}"));
        let first = of_seed(5);
        assert!(first == of_seed(5), "{scenario}");
        assert!(first[2] != of_seed(6)[2], "{scenario}");
    }
}

#[test]
fn a_run_prints_and_saves_its_timeline_counts_lag_and_verdicts() {
    let [printed, json, svg] = outputs("Power-Loss --rate 5");
    for part in [
        "Simulated",
        "loses power",
        "produced 300",
        "p99",
        "ok  ",
        "n/a",
    ] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
    let run = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["runs"][0];
    assert_eq!(run["counts"]["produced"], 300);
    assert_eq!(run["verdicts"][0]["check"], "never early");
    assert!(svg.starts_with("<svg") && svg.contains("Simulated extra lag"));
}

#[test]
fn sizes_are_read_with_or_without_a_unit() {
    for (size, bytes) in [("4096", 4096), ("64MiB", 64 << 20), ("1.5kb", 1500)] {
        let arguments = format!("rebalance --rate 1 --look-ahead-bytes {size}");
        let printed = text(run(&arguments).stdout);
        assert!(printed.contains(&format!("look-ahead {bytes} B")), "{size}");
    }
}

#[test]
fn flags_that_cannot_work_are_refused_with_the_reason() {
    for (arguments, reason) in [
        ("rebalance --members 0", "--members"),
        ("rebalance --delay 5", "unit"),
        ("rebalance --delay 4000d", "ten years"),
        ("rebalance --rate 1000000 --duration 1h", "lower --rate"),
        ("rebalance --heartbeat-interval 1m", "between heartbeats"),
        ("rebalance --max-wait 1h", "from 1ms to 300s"),
        ("rebalance --max-wait 20s --max-poll-interval 10s", "use up"),
        ("rebalance --json same --svg same", "the same file"),
        ("rebalance --look-ahead-bytes 64XB", "such as 4096"),
        ("rebalance --look-ahead-bytes 1TiB", "from 1 B"),
        ("rebalance --fetch-min-bytes 0", "from 1 B"),
        ("rebalance --seeds 2", "for `swarm`"),
        ("relay --protocol eager", "cooperative"),
        ("shutdown --rate 1 --json .", "cannot write"),
    ] {
        let output = run(arguments);
        let complaint = text(output.stderr);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(complaint.contains(reason), "{arguments}: {complaint}");
    }
}
