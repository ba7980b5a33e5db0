//! The segment reader and the queue's decoder behind it, through `inspect`, `salvage` and `open`.

mod forgery;

use std::path::Path;

use tourbillon::{Batch, Error, Id, Limits, Queue, Records, wal};

use forgery::{Forgery, SEGMENT_BYTES};

/// Id, deadline, attempt, key and payload.
type Listed = (Id, u64, u32, Option<Vec<u8>>, Vec<u8>);

/// Any directory is refused with its cause, or else read alike in every way and fit for use.
pub fn check(input: &[u8]) {
    let forgery = Forgery::new(input);
    let scratch = tempfile::tempdir().unwrap();
    let [dir, rescued] = ["forged", "rescued"].map(|name| scratch.path().join(name));
    forgery.save(&dir);

    let inspected = unless_refused(tourbillon::inspect(&dir)).map(|found| list(found.records()));
    if let Some(salvaged) = unless_refused(tourbillon::salvage(&dir, &rescued)) {
        let records = list(tourbillon::inspect(&rescued).unwrap().records());
        assert_eq!(records.len(), salvaged.records);
        for (.., payload) in records.into_iter().map(Option::unwrap) {
            assert!(forgery.wrote(&payload), "salvage made a payload up");
        }
    }
    let Some(queue) = open(&dir) else {
        assert_eq!(inspected, None, "inspect missed the damage");
        return;
    };
    let records = list(queue.records());
    for (.., payload) in records.iter().flatten() {
        assert!(forgery.wrote(payload), "the queue made a payload up");
    }
    assert_eq!(records, inspected.unwrap_or_default());

    if unless_refused(work(&queue)).is_some() {
        let left = list(queue.records());
        drop(queue);
        let reopened = open(&dir).expect("it damaged its own log");
        assert_eq!(list(reopened.records()), left);
    }
}

fn open(dir: &Path) -> Option<Queue> {
    let limits = Limits {
        segment_bytes: SEGMENT_BYTES,
        ..Limits::default()
    };
    unless_refused(Queue::open(dir, limits))
}

/// `None` stands for a record that is damaged.
fn list(records: Records<'_>) -> Vec<Option<Listed>> {
    let listed = records.map(|record| {
        let record = unless_refused(record)?;
        let (key, payload) = (record.key().map(Vec::from), record.payload().into());
        Some((
            record.id(),
            record.deadline_us(),
            record.attempt(),
            key,
            payload,
        ))
    });
    listed.collect()
}

/// Acknowledges or retries what is there, and leaves enough dead bytes to have it compacted.
fn work(queue: &Queue) -> Result<(), Error> {
    for turn in 0..queue.len() {
        match queue.pop(u64::MAX)? {
            Some(lease) if turn % 2 == 0 => queue.retry_at(&lease, u64::MAX)?,
            Some(lease) => queue.ack(&lease)?,
            None => panic!("a record is not in line"),
        }
    }
    let mut batch = Batch::new();
    for _ in 0..4 {
        batch.schedule_keyed("filler", 0, [0; SEGMENT_BYTES as usize * 3 / 4]);
        queue.commit(&mut batch)?;
    }
    while queue.maintain()? {}
    Ok(())
}

/// Panics on any error that bad files do not account for.
fn unless_refused<T>(result: Result<T, Error>) -> Option<T> {
    use wal::Error::{Damaged, ForeignFile, NewerFormat, NoLog};
    match result {
        Ok(value) => Some(value),
        Err(Error::Log(
            Damaged { .. } | ForeignFile { .. } | NewerFormat { .. } | NoLog { .. },
        )) => None,
        Err(Error::IdsUsedUp | Error::Log(wal::Error::NumbersUsedUp { .. })) => None,
        Err(error) => panic!("{error}"),
    }
}
