//! The `tourbillon` binary's other commands, each from its start to its exit.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::rig::{EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, backlog};
use crate::frame::{Row, Suite, Unit, format_count, median};

const NAMES: [&str; 6] = [
    "`send` from JSON Lines",
    "`list --json`",
    "`replay`",
    "`inspect --verify`",
    "`send` of one record",
    "`cancel`",
];

/// How many of them work through the whole backlog.
const BULK: usize = 4;

pub fn run(suite: &mut Suite, lab: &Lab) -> Result<()> {
    let count = backlog(suite);
    let rounds = (0..suite.rounds()).map(|_| seconds(suite, lab, count));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    for (index, name) in NAMES.into_iter().enumerate() {
        let seconds = median(rounds.iter().map(|round| round[index]));
        suite.add(if index < BULK {
            let path = format!("{name}, {} records", format_count(count as f64));
            Row::new(path, Unit::PerSecond, count as f64 / seconds)
        } else {
            Row::new(name, Unit::Nanoseconds, seconds * 1e9)
        });
    }
    Ok(())
}

/// In the order of [`NAMES`].
fn seconds(suite: &Suite, lab: &Lab, count: u64) -> Result<[f64; 6]> {
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let daemon = rig.start("only")?;
    let (input, file) = (rig.input.to_string(), rig.data_dir("records.jsonl"));
    let line = format!("{{\"after\": \"1d\", \"value\": \"{:0100}\"}}\n", 0);
    fs::write(&file, line.repeat(count as usize))?;
    let command = |topic: &str, words: &str| {
        let mut command = lab.program.command();
        command.args(words.split(' ')).env("KAFKA_TOPIC", topic);
        command.env("KAFKA_BROKERS", &lab.cluster.brokers);
        command
    };

    let (send, _) = timed(command(&input, "send --to later").arg(&file))?;
    rig.settle()?;
    let (list, listed) = timed(&mut command(&input, "list --json"))?;
    ensure!(listed.lines().count() as u64 == count, "`list` missed some");
    let one = "send --to later --after 1d --key k --id one --value v";
    let (send_one, _) = timed(&mut command(&input, one))?;
    let (cancel, _) = timed(&mut command(&input, "cancel one"))?;
    daemon.stop()?;

    let mut inspect = 0.0;
    for partition in 0..PARTITIONS {
        let cache = rig.data_dir("only").join(format!("partition-{partition}"));
        inspect += timed(command(&input, "inspect --verify").arg(cache))?.0;
    }

    let dead = lab.cluster.topic("dead", PARTITIONS)?;
    let origin = lab.cluster.topic("origin", PARTITIONS)?;
    let bury = format!("send --to later -H kafka_dlt-original-topic={}", &*origin);
    timed(command(&dead, &bury).arg(&file))?;
    let (replay, said) = timed(command(&input, "replay").arg(&*dead))?;
    let replayed: String = said.split(' ').nth(1).unwrap_or_default().replace(',', "");
    ensure!(replayed == count.to_string(), "`replay` said {said:?}");
    Ok([send, list, replay, inspect, send_one, cancel])
}

/// The seconds that it took, and what it printed.
fn timed(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let output = command.output()?;
    let seconds = start.elapsed().as_secs_f64();
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok((seconds, String::from_utf8(output.stdout)?))
}
