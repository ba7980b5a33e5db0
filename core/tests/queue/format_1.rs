//! A directory that format 1 wrote opens whole in every release. Never rewrite the fixture.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tourbillon::{Id, Limits, Queue};

use crate::{drain, schedule};

/// The fixture is the copy of an open directory, as a killed process leaves it. It has every kind
/// of entry, a record copied by compaction, and an acknowledgement that only the ring knows.
#[test]
fn a_format_1_directory_opens_whole() {
    let dir = TempDir::new().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    for file in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    let queue = Queue::open(&dir, Limits::default()).unwrap();

    let moved = queue.get_by_key("moved").unwrap().unwrap();
    assert_eq!(
        (moved.id(), moved.deadline_us(), moved.attempt()),
        (Id::from_u64(1), 500, 2)
    );
    assert_eq!(
        queue.get_by_key("twice").unwrap().unwrap().payload(),
        b"replacement"
    );
    assert!(queue.get_by_key("cancelled").unwrap().is_none());
    assert_eq!(queue.checkpoint().unwrap(), b"checkpoint");
    assert!(schedule(&queue, 500, "new") > Id::from_u64(1 << 32));
    assert_eq!(
        drain(&queue, u64::MAX),
        ["copied", "plain", "rescheduled", "new", "replacement", ""]
    );
}
