//! Replays the fuzzers' saved inputs through the functions that the fuzzers run.

#[path = "../../fuzz/src/lib.rs"]
mod targets;

use std::fs;
use std::path::Path;

fn replay(target: &str, check: fn(&[u8])) {
    let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds");
    let files: Vec<_> = fs::read_dir(seeds.join(target)).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let path = file.unwrap().path();
        println!("{}", path.display());
        check(&fs::read(path).unwrap());
    }
}

#[test]
fn forged_and_damaged_logs_are_refused_or_usable() {
    replay("segments", targets::segments::check);
}

#[test]
fn odd_state_records_are_refused_or_restored() {
    replay("state", targets::state::check);
}

#[test]
fn odd_headers_give_a_request_or_a_printable_error() {
    replay("headers", targets::headers::check);
}
