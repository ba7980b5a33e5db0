//! Each call of the scheduler. It is buffered here, so that the disk's wait hides no other cost.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use futures::executor::block_on;
use tourbillon::{Delivery, Found, Id, Scheduler, from_micros};

use crate::frame::{Row, Suite, Unit, median, per_second};
use crate::ours::{self, Paused};
use crate::synced::on_threads;
use crate::workload::{BATCH, PAYLOAD_BYTES, Workload, key};

/// What the scheduler holds when the timing starts.
#[derive(Clone, Copy)]
enum Before {
    Nothing,
    Pending,
    Keyed,
    Due,
}

/// A call makes its way through every record of the workload.
struct Stage<'a> {
    scheduler: &'a Scheduler,
    workload: &'a Workload,
    /// Of the pending records, shuffled, since users do not cancel in the order they scheduled.
    ids: Vec<Id>,
    /// The workload's indices, shuffled.
    indices: Vec<usize>,
}

/// The case, the path, the starting state, whether the records are left at the end, and the work.
type Call = (
    &'static str,
    &'static str,
    Before,
    bool,
    fn(&Stage) -> Result<()>,
);

#[rustfmt::skip]
const CALLS: [Call; 19] = [
    ("schedule/single", "schedule_at", Before::Nothing, true, schedule),
    ("schedule/threads", "schedule_at, 16 threads", Before::Nothing, true, schedule_on_threads),
    ("schedule/async", "schedule_at_async", Before::Nothing, true, schedule_async),
    ("schedule/batch", "schedule_batch of 1,000", Before::Nothing, true, schedule_batch),
    ("keyed/single", "schedule_keyed", Before::Nothing, true, schedule_keyed),
    ("keyed/batch", "schedule_keyed in batches of 1,000", Before::Nothing, true, keyed_batch),
    ("keyed/replace", "schedule_keyed, replacing", Before::Keyed, true, schedule_keyed),
    ("keyed/get", "get_by_key", Before::Keyed, true, get_by_key),
    ("keyed/cancel", "cancel_key", Before::Keyed, false, cancel_key),
    ("id/get", "get", Before::Pending, true, get),
    ("id/reschedule", "reschedule", Before::Pending, true, reschedule),
    ("id/cancel", "cancel", Before::Pending, false, cancel),
    ("id/cancel-batch", "cancel in batches of 1,000", Before::Pending, false, cancel_batch),
    ("list", "records", Before::Pending, true, list),
    ("receive/blocking", "recv + ack", Before::Due, false, receive),
    ("receive/threads", "try_recv + ack, 16 threads", Before::Due, false, receive_on_threads),
    ("receive/batch", "recv_batch of 1,000 + ack_all", Before::Due, false, receive_batch),
    ("receive/async", "stream + ack", Before::Due, false, receive_async),
    ("receive/retry", "recv + retry_after", Before::Due, true, retry),
];

pub fn run(suite: &mut Suite) -> Result<()> {
    for call @ (case, path, ..) in CALLS {
        suite.case(&format!("call/{case}"), |suite| {
            let workload = Workload::distant(suite.size(500_000, 2_000), PAYLOAD_BYTES);
            let rates = (0..suite.rounds()).map(|_| measure(suite, &workload, call));
            let rate = median(rates.collect::<Result<Vec<_>>>()?);
            suite.add(Row::new(format!("Buffered: {path}"), Unit::PerSecond, rate));
            Ok(())
        })?;
    }
    Ok(())
}

fn measure(suite: &Suite, workload: &Workload, (_, _, before, keeps, work): Call) -> Result<f64> {
    let dir = suite.scratch()?;
    let mut paused = Paused::open(dir.path(), ours::BUFFERED)?;
    let scheduler = &paused.scheduler.clone();
    let indices = (0..workload.len()).collect();
    let mut stage = Stage {
        scheduler,
        workload,
        ids: Vec::new(),
        indices,
    };
    match before {
        Before::Nothing => {}
        Before::Keyed => keyed_batch(&stage)?,
        Before::Pending | Before::Due => stage.ids = ours::fill(scheduler, workload)?,
    }
    if matches!(before, Before::Due) {
        paused.make_all_due();
    }
    scheduler.sync()?;
    let mut random = fastrand::Rng::with_seed(3);
    random.shuffle(&mut stage.ids);
    random.shuffle(&mut stage.indices);
    let rate = per_second(workload.len(), || work(&stage))?;
    let (left, expected) = (scheduler.len(), if keeps { workload.len() } else { 0 });
    ensure!(left == expected, "{left} records are left, not {expected}");
    Ok(rate)
}

impl Stage<'_> {
    fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.workload.records(0..self.workload.len())
    }
}

fn schedule(stage: &Stage) -> Result<()> {
    for (deadline_us, payload) in stage.records() {
        stage
            .scheduler
            .schedule_at(from_micros(deadline_us), payload)?;
    }
    Ok(())
}

fn schedule_on_threads(stage: &Stage) -> Result<()> {
    let len = stage.workload.len();
    on_threads(16, |thread| {
        for (deadline_us, payload) in stage
            .workload
            .records(len * thread / 16..len * (thread + 1) / 16)
        {
            stage
                .scheduler
                .schedule_at(from_micros(deadline_us), payload)?;
        }
        Ok(())
    })
}

fn schedule_async(stage: &Stage) -> Result<()> {
    block_on(async {
        for (deadline_us, payload) in stage.records() {
            stage
                .scheduler
                .schedule_at_async(from_micros(deadline_us), payload)
                .await?;
        }
        Ok(())
    })
}

fn schedule_batch(stage: &Stage) -> Result<()> {
    let mut batches = stage.workload.batches();
    batches.try_for_each(|range| ours::schedule(stage.scheduler, stage.workload, range).map(drop))
}

fn schedule_keyed(stage: &Stage) -> Result<()> {
    for (&index, (deadline_us, payload)) in stage.indices.iter().zip(stage.records()) {
        stage
            .scheduler
            .schedule_keyed(key(index), from_micros(deadline_us), payload)?;
    }
    Ok(())
}

fn keyed_batch(stage: &Stage) -> Result<()> {
    let mut batches = stage.workload.batches();
    batches.try_for_each(|range| ours::schedule_keyed(stage.scheduler, stage.workload, range))
}

fn get_by_key(stage: &Stage) -> Result<()> {
    for &index in &stage.indices {
        black_box(
            stage
                .scheduler
                .get_by_key(key(index))?
                .context("a key is missing")?,
        );
    }
    Ok(())
}

fn cancel_key(stage: &Stage) -> Result<()> {
    for &index in &stage.indices {
        stage.scheduler.cancel_key(key(index))?;
    }
    Ok(())
}

fn get(stage: &Stage) -> Result<()> {
    for &id in &stage.ids {
        black_box(stage.scheduler.get(id)?.context("a record is missing")?);
    }
    Ok(())
}

fn reschedule(stage: &Stage) -> Result<()> {
    for (&id, (deadline_us, _)) in stage.ids.iter().zip(stage.records()) {
        let found = stage.scheduler.reschedule(id, from_micros(deadline_us))?;
        ensure!(found == Found::Pending, "a record is missing");
    }
    Ok(())
}

fn cancel(stage: &Stage) -> Result<()> {
    for &id in &stage.ids {
        stage.scheduler.cancel(id)?;
    }
    Ok(())
}

fn cancel_batch(stage: &Stage) -> Result<()> {
    stage
        .ids
        .chunks(BATCH)
        .try_for_each(|ids| ours::cancel(stage.scheduler, ids))
}

fn list(stage: &Stage) -> Result<()> {
    let mut listed = 0;
    for record in stage.scheduler.records() {
        record?;
        listed += 1;
    }
    ensure!(
        listed == stage.ids.len(),
        "only {listed} records were listed"
    );
    Ok(())
}

fn receive(stage: &Stage) -> Result<()> {
    for _ in &stage.ids {
        stage.scheduler.recv()?.ack()?;
    }
    Ok(())
}

fn receive_on_threads(stage: &Stage) -> Result<()> {
    on_threads(16, |_| {
        while let Some(delivery) = stage.scheduler.try_recv()? {
            delivery.ack()?;
        }
        Ok(())
    })
}

fn receive_batch(stage: &Stage) -> Result<()> {
    for _ in stage.workload.batches() {
        Delivery::ack_all(stage.scheduler.recv_batch(BATCH, Duration::ZERO)?)?;
    }
    Ok(())
}

fn receive_async(stage: &Stage) -> Result<()> {
    let mut deliveries = stage.scheduler.stream().take(stage.ids.len());
    block_on(async {
        while let Some(delivery) = deliveries.next().await {
            delivery?.ack()?;
        }
        Ok(())
    })
}

fn retry(stage: &Stage) -> Result<()> {
    for _ in &stage.ids {
        stage
            .scheduler
            .recv()?
            .retry_after(Duration::from_secs(60))?;
    }
    Ok(())
}
