use std::assert_matches;

use tourbillon_wal::{Directory, Error, Options};

use crate::{SMALL, append, places, try_append};

#[test]
fn entries_of_any_size_come_back_in_order_across_segments_and_reopenings() {
    for place in places() {
        let mut expected = Vec::new();
        for round in 0..3 {
            let (log, found) = place.open();
            assert_eq!(found, expected);
            for size in [0, 1, 100, 1024, 4035, 4036, 4037, 50_000, 7] {
                let batch = [vec![round; size], vec![]];
                append(&log, &batch);
                expected.extend(batch);
            }
        }
        assert_eq!(place.open().1, expected);
    }
}

#[test]
fn a_batch_that_is_written_in_pieces_comes_back_wherever_they_cut_it() {
    for place in places() {
        let (log, _) = place.open();
        // With 7 B bodies most of the bytes are headers, so a cut falls in one.
        let tiny = (0..150_000_u64).map(|n| n.to_le_bytes()[..7].to_vec());
        let batches = [tiny.collect(), vec![vec![1; 3 << 20], vec![2; 100]]];
        for batch in &batches {
            append(&log, batch);
        }
        drop(log);
        assert!(place.open().1 == batches.concat());
    }
}

#[test]
fn threads_that_append_and_sync_together_each_keep_their_order() {
    for place in places() {
        let (log, _) = place.open();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let log = &log;
                scope.spawn(move || {
                    for n in 0..50 {
                        append(log, &[[thread, n]]);
                        log.sync().unwrap();
                    }
                });
            }
        });
        drop(log);
        let found = place.open().1;
        for thread in 0..8 {
            let own = found.iter().filter(|body| body[0] == thread);
            assert!(own.map(|body| body[1]).eq(0..50));
        }
    }
}

#[test]
fn a_directory_is_locked_until_its_log_is_closed() {
    for place in places() {
        let (log, _) = place.open();
        assert_matches!(Directory::open(place.dir.path()), Err(Error::Locked { .. }));
        log.close().unwrap();
        assert_matches!(try_append(&log, &["late"], 0), Err(Error::Closed));
        assert!(place.open().1.is_empty());
    }
}

#[test]
fn a_deleted_segment_stays_readable_and_is_not_replayed() {
    for place in places() {
        let (log, _) = place.open();
        let first = append(&log, &[[1; 3000]]);
        append(&log, &[[2; 3000]]);
        let held = log.oldest().unwrap();
        log.delete_oldest().unwrap();
        assert!(!place.segment(1).exists() && log.oldest().is_none());
        assert_eq!(held.read(first).unwrap().body, [1; 3000]);
        drop(log);
        assert_eq!(place.open().1, [[2; 3000]]);
    }
}

#[test]
fn headroom_that_was_kept_is_there_when_the_limit_is_reached() {
    const LIMIT: u64 = 100_000;
    let options = Options {
        max_disk_bytes: Some(LIMIT),
        ..SMALL
    };
    for place in places() {
        let (log, _) = place.open_with(options).unwrap();
        let refusal =
            std::iter::repeat_with(|| try_append(&log, &[[0; 88]], 20_000)).find_map(Result::err);
        assert_matches!(
            refusal,
            Some(Error::LimitReached {
                limit_bytes: LIMIT,
                ..
            })
        );
        for _ in 0..190 {
            append(&log, &[[0; 88]]);
        }
        let files = std::fs::read_dir(place.dir.path()).unwrap();
        assert!(
            files
                .map(|file| file.unwrap().metadata().unwrap().len())
                .sum::<u64>()
                <= LIMIT
        );
    }
}

#[test]
fn every_block_of_a_segment_is_reserved() {
    use std::os::unix::fs::MetadataExt;
    for place in places() {
        let _log = place.open_with(Options::default()).unwrap();
        let segment = std::fs::metadata(place.segment(1)).unwrap();
        assert!(segment.blocks() * 512 >= segment.len());
    }
}

#[test]
fn the_ring_keeps_its_latest_numbers() {
    for place in places() {
        let (log, _) = place.open();
        let (mut ring, contents) = log.take_ring().unwrap();
        assert!(contents.ring.is_empty());
        let slots = ring.slots() as u64;
        (0..slots + 10).for_each(|number| ring.put(number).unwrap());
        drop(log);
        let mut found = place.open().0.take_ring().unwrap().1.ring;
        found.sort_unstable();
        assert!(found.into_iter().eq(10..slots + 10));
    }
}
