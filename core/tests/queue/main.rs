//! The durable queue, given the time.

mod compaction;
mod format_1;
mod in_hand;
mod limits;
mod model;
mod rescue;

use std::sync::Arc;

use tourbillon::wal::Memory;
use tourbillon::{Batch, Id, Limits, Queue, Receipt};

fn small_segments() -> Limits {
    Limits {
        segment_bytes: 4096,
        ..Limits::default()
    }
}

/// A queue on storage that outlasts it.
struct Rig {
    storage: Arc<Memory>,
    limits: Limits,
    queue: Queue,
}

impl Rig {
    fn new(limits: Limits) -> Self {
        let storage = Arc::new(Memory::new());
        let queue = Queue::open_on(storage.clone(), limits).unwrap();
        Self {
            storage,
            limits,
            queue,
        }
    }

    fn reopen(&mut self) {
        self.queue.close().unwrap();
        self.queue = Queue::open_on(self.storage.clone(), self.limits).unwrap();
    }

    /// Pushes enough short-lived records through for every present segment to be deleted.
    fn compact_everything(&self) {
        use tourbillon::wal::Storage;
        let segments = || {
            self.storage
                .list()
                .unwrap()
                .into_iter()
                .filter(|name| name.ends_with(".seg"))
        };
        let newest = segments().max();
        while segments().min() <= newest {
            let filler = schedule(&self.queue, u64::MAX, [0; 1000]);
            commit(&self.queue, |batch| batch.cancel(filler));
            while self.queue.maintain().unwrap() {}
        }
    }
}

fn commit(queue: &Queue, fill: impl FnOnce(&mut Batch)) -> Receipt {
    let mut batch = Batch::new();
    fill(&mut batch);
    queue.commit(&mut batch).unwrap()
}

fn schedule(queue: &Queue, deadline_us: u64, payload: impl AsRef<[u8]>) -> Id {
    let receipt = commit(queue, |batch| batch.schedule(deadline_us, payload));
    receipt.ids().next().unwrap()
}

/// Acknowledges all that is due, and returns the payloads.
fn drain(queue: &Queue, now_us: u64) -> Vec<String> {
    let leases = std::iter::from_fn(|| queue.pop(now_us).unwrap());
    let acked = leases.inspect(|lease| queue.ack(lease).unwrap());
    acked
        .map(|lease| String::from_utf8_lossy(lease.payload()).into())
        .collect()
}
