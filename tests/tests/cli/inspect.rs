use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tourbillon::{Batch, Scheduler};
use tourbillon_tests::tourbillon;

use crate::fixture::Finish;

/// 2999-01-01T00:00:00Z.
const FAR_US: u64 = 32_472_144_000_000_000;

/// A parent directory, with three records in `log`.
fn three_records() -> TempDir {
    let parent = tempfile::tempdir().unwrap();
    let scheduler = Scheduler::open(parent.path().join("log")).unwrap();
    let mut batch = Batch::new();
    batch.schedule(1_u64, b"overdue\x1b[2J");
    scheduler.commit(&mut batch).unwrap();
    batch.schedule(FAR_US, b"in the middle");
    scheduler.commit(&mut batch).unwrap();
    batch.schedule_keyed(b"key", FAR_US, b"\xff");
    scheduler.commit(&mut batch).unwrap();
    scheduler.close().unwrap();
    parent
}

fn inspect(parent: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = tourbillon();
    command
        .current_dir(parent)
        .arg("inspect")
        .args(arguments.split(' '));
    command
}

#[test]
fn the_summary_counts_records_and_spans_their_deadlines() {
    let parent = three_records();
    let summary = inspect(&parent, "log").succeeds();
    let expected = "Pending    3\nOverdue    1\nFirst due  1970-01-01T00:00:00.000001Z\n\
                    Last due   2999-01-01T00:00:00.000000Z\n";
    assert!(summary.starts_with(expected), "{summary}");
    let summary: Value = inspect(&parent, "log --json").succeeds().parse().unwrap();
    assert_eq!([&summary["pending"], &summary["overdue"]], [3, 1]);
    assert_eq!(
        inspect(&parent, "log --verify").succeeds(),
        "Intact, with 3 pending records.\n"
    );
}

#[test]
fn records_are_escaped_in_a_table_and_whole_in_json() {
    let parent = three_records();
    let table = inspect(&parent, "log --records").succeeds();
    assert_eq!(table.lines().count(), 4);
    assert!(table.contains("overdue\\u{1b}[2J\n"), "{table}");
    let lines = inspect(&parent, "log --records --json").succeeds();
    let records: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(records[0]["payload"], "overdue\x1b[2J");
    assert_eq!(
        [&records[2]["key"], &records[2]["payload_base64"]],
        [&json!("key"), &json!("/w==")]
    );
}

#[test]
fn damage_fails_verification_and_salvage_keeps_the_rest() {
    let parent = three_records();
    for entry in fs::read_dir(parent.path().join("log")).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        if let Some(start) = bytes.windows(6).position(|window| window == b"middle") {
            bytes[start] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    inspect(&parent, "log --verify").fails(1, "--salvage NEW_DIR");
    let report = inspect(&parent, "log --salvage new").succeeds();
    assert!(
        report.starts_with("Lost ") && report.ends_with("Copied 2 records to \"new\".\n"),
        "{report}"
    );
    assert_eq!(Scheduler::open(parent.path().join("new")).unwrap().len(), 2);
    inspect(&parent, "log --salvage new").fails(1, "is not empty");
}

#[test]
fn a_directory_that_cannot_be_read_is_explained_and_not_created() {
    let parent = three_records();
    inspect(&parent, ".").fails(1, "such as \"./log\"");
    inspect(&parent, "typo").fails(1, "typo");
    assert!(!parent.path().join("typo").exists());
    let _open = Scheduler::open(parent.path().join("log")).unwrap();
    inspect(&parent, "log").fails(1, "stop that process first");
}
