use std::assert_matches;

use tourbillon::{Batch, Error, Id, Limits, MAX_KEY_BYTES, Queue};

use crate::{Rig, commit, drain, schedule};

const DISK_BYTES: u64 = 256 << 10;

fn small_disk() -> Rig {
    Rig::new(Limits {
        max_disk_bytes: Some(DISK_BYTES),
        ..Limits::default()
    })
}

/// Schedules until the disk is full. Every twentieth record is far in the future.
fn fill(queue: &Queue, key_bytes: usize, payload_bytes: usize) -> Vec<(Id, String)> {
    let mut scheduled = Vec::new();
    loop {
        let (mut batch, n) = (Batch::new(), queue.len());
        let key = format!("{n:0>key_bytes$}{}", fastrand::u64(..));
        batch.schedule_keyed(
            &key,
            if n % 20 == 0 { u64::MAX } else { 1 },
            vec![0; payload_bytes],
        );
        match queue.commit(&mut batch) {
            Ok(receipt) => scheduled.push((receipt.ids().next().unwrap(), key)),
            Err(error) => {
                assert!(error.is_full(), "{error}");
                assert!(queue.usage().disk_bytes <= DISK_BYTES);
                return scheduled;
            }
        }
    }
}

#[test]
fn a_full_disk_keeps_its_records_and_takes_more_once_they_are_drained() {
    for payload_bytes in [0, 100, 5_000, 20_000] {
        let mut rig = small_disk();
        let first = fill(&rig.queue, 1, payload_bytes).len();
        for _ in 0..3 {
            let before = rig.queue.len();
            rig.reopen();
            assert_eq!(rig.queue.len(), before);
            drain(&rig.queue, 1);
            let again = fill(&rig.queue, 1, payload_bytes).len();
            assert!(
                again > first / 2,
                "{again} of {first} records of {payload_bytes} bytes"
            );
        }
    }
}

#[test]
fn on_a_full_disk_every_record_can_be_cancelled_one_at_a_time_newest_first() {
    for by_key in [false, true] {
        let Rig { queue, .. } = small_disk();
        for (id, key) in fill(&queue, 200, 0).into_iter().rev() {
            commit(&queue, |batch| match by_key {
                true => batch.cancel_key(key),
                false => batch.cancel(id),
            });
        }
        assert!(queue.is_empty());
    }
}

#[test]
fn a_far_record_larger_than_a_segment_does_not_wedge_a_full_disk() {
    let Rig { queue, .. } = small_disk();
    schedule(&queue, u64::MAX, vec![0; 40_000]);
    let first = fill(&queue, 1, 100).len();
    for _ in 0..5 {
        drain(&queue, 1);
        assert!(fill(&queue, 1, 100).len() > first / 2);
    }
}

#[test]
fn a_batch_with_one_record_over_a_limit_changes_nothing() {
    let Rig { queue, .. } = Rig::new(Limits {
        max_payload_bytes: 10,
        ..Limits::default()
    });
    let refusal = |key: &[u8], payload: &[u8]| {
        let mut batch = Batch::new();
        batch.schedule(1, "fine");
        batch.schedule_keyed(key, 1, payload);
        queue.commit(&mut batch).unwrap_err()
    };
    assert_matches!(
        refusal(b"k", &[0; 11]),
        Error::PayloadTooLarge {
            bytes: 11,
            limit_bytes: 10
        }
    );
    assert_matches!(
        refusal(&vec![0; MAX_KEY_BYTES + 1], b""),
        Error::KeyTooLarge { .. }
    );
    assert!(queue.is_empty());

    for key in [vec![], vec![1; MAX_KEY_BYTES]] {
        commit(&queue, |batch| batch.schedule_keyed(&key, 1, [2; 10]));
        assert_eq!(
            queue.get_by_key(&key).unwrap().unwrap().key(),
            Some(&key[..])
        );
    }
}

#[test]
fn cancels_that_match_nothing_take_no_room_from_a_full_disk() {
    let mut rig = small_disk();
    let first = fill(&rig.queue, 1, 100);
    let (gone, _) = first[1];
    for _ in 0..2_000 {
        commit(&rig.queue, |batch| {
            batch.cancel_key([0; 200]);
            batch.cancel(gone);
        });
    }
    rig.reopen();
    assert_eq!(rig.queue.len(), first.len() - 1);
    drain(&rig.queue, 1);
    assert!(fill(&rig.queue, 1, 100).len() > first.len() / 2);
}

#[test]
fn on_a_full_disk_records_can_be_acknowledged_together_with_a_checkpoint() {
    let mut rig = small_disk();
    fill(&rig.queue, 1, 100);
    while let Some(lease) = rig.queue.pop(u64::MAX).unwrap() {
        commit(&rig.queue, |batch| {
            batch.ack(&lease);
            batch.checkpoint(rig.queue.len().to_string());
        });
    }
    rig.reopen();
    assert_eq!(rig.queue.len(), 0);
    assert_eq!(rig.queue.checkpoint().unwrap(), b"1");
}

#[test]
fn a_large_checkpoint_is_not_compacted_for_ever_on_a_full_disk() {
    let Rig { queue, .. } = small_disk();
    commit(&queue, |batch| batch.checkpoint([1; 20_000]));
    fill(&queue, 1, 100);
    assert_eq!(queue.checkpoint().unwrap(), [1; 20_000]);
}

#[test]
fn a_batch_that_can_never_fit_is_not_reported_as_a_full_disk() {
    let Rig { queue, .. } = small_disk();
    let mut batch = Batch::new();
    batch.schedule(1, vec![0; DISK_BYTES as usize / 2]);
    let refusal = queue.commit(&mut batch).unwrap_err();
    assert_matches!(refusal, Error::DiskLimitTooLow { .. });
    schedule(&queue, 1, vec![0; DISK_BYTES as usize / 5]);
}
