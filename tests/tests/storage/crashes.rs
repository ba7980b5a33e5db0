//! One workload, cut off at each of its storage calls in turn.

use std::collections::BTreeSet;
use std::sync::Arc;

use tourbillon::{Batch, Id, Limits, Queue, Result};

use crate::faulty_disk::FaultyDisk;

const ROUNDS: u8 = 14;

pub fn small_segments() -> Limits {
    Limits {
        segment_bytes: 4096,
        ..Limits::default()
    }
}

/// What the workload has been told, and what it was still asking when it was cut off.
#[derive(Debug, Default)]
struct Promised {
    synced: BTreeSet<Id>,
    unsynced: Option<BTreeSet<Id>>,
    highest_id: Option<Id>,
    rounds: u8,
}

/// Each round keeps one record, acknowledges one, cancels the rest, and compacts.
fn work(disk: &FaultyDisk, promised: &mut Promised) -> Result<()> {
    let queue = Queue::open_on(Arc::new(disk.clone()), small_segments())?;
    let mut batch = Batch::new();
    let change = |promised: &mut Promised, to: BTreeSet<Id>| {
        promised.unsynced = Some(to);
        queue.sync()?;
        promised.synced = promised.unsynced.take().unwrap();
        Ok::<_, tourbillon::Error>(())
    };
    for round in 0..ROUNDS {
        batch.schedule_keyed([round], u64::MAX, [round; 100]);
        batch.schedule(1, [round; 700]);
        batch.schedule(2, [round; 700]);
        batch.checkpoint([round]);
        let ids: Vec<_> = queue.commit(&mut batch)?.ids().collect();
        promised.highest_id = Some(ids[2]);
        change(
            promised,
            promised.synced.iter().chain(&ids).copied().collect(),
        )?;
        promised.rounds = round + 1;
        while queue.maintain()? {}

        queue.ack(&queue.pop(1)?.unwrap())?;
        change(promised, &promised.synced - &BTreeSet::from([ids[1]]))?;
        batch.cancel(ids[2]);
        batch.reschedule(*promised.synced.first().unwrap(), u64::MAX);
        queue.commit(&mut batch)?;
        change(promised, &promised.synced - &BTreeSet::from([ids[2]]))?;
        while queue.maintain()? {}
    }
    assert!(
        queue.usage().disk_bytes < u64::from(ROUNDS) * 1500,
        "nothing was compacted"
    );
    Ok(())
}

#[test]
fn a_crash_at_any_step_loses_no_confirmed_record_and_revives_no_removed_one() {
    for calls in 0.. {
        let (disk, mut promised) = (FaultyDisk::default(), Promised::default());
        disk.faults().calls_left = Some(calls);
        let has_finished = work(&disk, &mut promised).is_ok();

        for storage in [disk.after_power_cut(), disk.after_kill()] {
            let queue = Queue::open_on(storage, small_segments()).unwrap();
            let found: BTreeSet<_> = queue.records().map(|record| record.unwrap().id()).collect();
            assert!(
                found == promised.synced || Some(&found) == promised.unsynced.as_ref(),
                "after {calls} calls: {found:?}, {promised:?}"
            );
            let checkpointed = queue.checkpoint().map_or(0, |round| round[0] + 1);
            let keyed = (0..ROUNDS).filter(|&round| queue.get_by_key([round]).unwrap().is_some());
            assert!(checkpointed >= promised.rounds && keyed.eq(0..checkpointed));

            let mut batch = Batch::new();
            batch.schedule(1, "next");
            assert!(queue.commit(&mut batch).unwrap().ids().next() > promised.highest_id);
        }
        if has_finished {
            return assert!(calls > 200, "only {calls} steps");
        }
    }
}
