use std::assert_matches;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::TempDir;
use tourbillon::{Error, Limits, Queue};

use crate::{commit, drain, schedule};

/// Flips a bit of the first occurrence of `text`, in place.
fn spoil(dir: &Path, text: &str) {
    let path = dir.join("0000000001.seg");
    let bytes = fs::read(&path).unwrap();
    let at = bytes
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .unwrap();
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
}

#[test]
fn salvage_keeps_every_intact_record_as_it_stood() {
    let (dir, rescued) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let queue = Queue::open(&dir, Limits::default()).unwrap();
    let receipt = commit(&queue, |batch| {
        batch.schedule(1, "acked");
        batch.schedule_keyed("key", 2, "retried");
        batch.schedule(3, "spoiled");
        batch.schedule(9, "plain");
        batch.checkpoint("position");
    });
    assert_eq!(drain(&queue, 1), ["acked"]);
    queue.retry_at(&queue.pop(2).unwrap().unwrap(), 9).unwrap();
    drop(queue);
    spoil(dir.path(), "spoiled");
    assert!(
        Queue::open(&dir, Limits::default())
            .unwrap_err()
            .is_damage()
    );
    assert!(tourbillon::inspect(&dir).unwrap_err().is_damage());

    let salvaged = tourbillon::salvage(&dir, &rescued).unwrap();
    assert_eq!((salvaged.records, salvaged.gaps.len()), (2, 1));
    assert_matches!(
        tourbillon::salvage(&dir, &rescued),
        Err(Error::NotEmpty { .. })
    );

    let queue = Queue::open(&rescued, Limits::default()).unwrap();
    let retried = queue.get_by_key("key").unwrap().unwrap();
    assert_eq!(
        (Some(retried.id()), retried.attempt()),
        (receipt.ids().nth(1), 2)
    );
    assert_eq!(queue.checkpoint(), None);
    assert_eq!(salvaged.checkpoint.unwrap(), b"position");
    assert!(Some(schedule(&queue, 9, "new")) > receipt.ids().next_back());
    assert_eq!(drain(&queue, 9), ["plain", "retried", "new"]);
}

#[test]
fn a_record_that_rots_while_the_queue_is_open_is_an_error_and_the_others_still_come() {
    let dir = TempDir::new().unwrap();
    let queue = Queue::open(&dir, Limits::default()).unwrap();
    for payload in ["before", "spoiled", "after"] {
        schedule(&queue, 1, payload);
    }
    spoil(dir.path(), "spoiled");
    assert!(
        queue
            .pop_many(1, 10, &mut Vec::new())
            .unwrap_err()
            .is_damage()
    );
    assert_eq!(drain(&queue, 1), ["before", "after"]);
}

#[test]
fn inspecting_creates_nothing() {
    let dir = TempDir::new().unwrap();
    assert!(
        tourbillon::inspect(&dir)
            .unwrap_err()
            .to_string()
            .contains("holds no log")
    );
    assert!(tourbillon::inspect(dir.path().join("missing")).is_err());
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn compaction_gets_past_damage_to_a_record_that_is_gone() {
    let dir = TempDir::new().unwrap();
    let queue = Queue::open(&dir, crate::small_segments()).unwrap();
    let cancel = |id| commit(&queue, |batch| batch.cancel(id));
    cancel(schedule(&queue, 1, "spoiled"));
    schedule(&queue, 1, "kept");
    spoil(dir.path(), "spoiled");
    for _ in 0..40 {
        cancel(schedule(&queue, 1, [0; 1000]));
        while queue.maintain().unwrap() {}
    }
    drop(queue);
    let queue = Queue::open(&dir, Limits::default()).unwrap();
    assert_eq!(drain(&queue, 1), ["kept"]);
}

#[test]
fn a_strangers_file_with_a_name_of_the_logs_is_left_alone() {
    for name in ["mark", "ring"] {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(name), "notes").unwrap();
        let refusal = Queue::open(&dir, Limits::default()).unwrap_err();
        assert!(
            refusal.to_string().contains("not part of a log"),
            "{refusal}"
        );
        assert_eq!(fs::read(dir.path().join(name)).unwrap(), b"notes");
    }
}
