//! The threads that keep slow work away from callers.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, never, select_biased};
use futures_channel::oneshot;

use super::ebb::Ebb;
use super::{Durability, Shared};
use crate::queue::Need;
use crate::{Error, Result};

/// Half of the 100 ms within which a power cut may undo an acknowledgement. The rest is the disk's.
const ACK_SYNC_INTERVAL: Duration = Duration::from_millis(50);
const MARK_SYNC_INTERVAL: Duration = Duration::from_secs(1);
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);

/// Nothing is ever sent on it. It disconnects when the scheduler closes.
pub(super) type Closing = Receiver<std::convert::Infallible>;

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Error::Thread(Arc::new(cause)))
}

/// Runs a call that blocks on a thread of its own.
pub(super) async fn offload<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reply, result) = oneshot::channel();
    spawn(name, move || drop(reply.send(work())))?;
    result.await.unwrap_or(Err(Error::Closed))
}

/// Syncs acknowledgements, retries and buffered changes.
pub(super) fn sync_regularly(shared: &Shared, closing: &Closing) {
    let interval = match shared.durability {
        Durability::Buffered { interval } => interval,
        Durability::Synced | Durability::Memory => ACK_SYNC_INTERVAL,
    };
    let mut marked = Instant::now();
    repeat("sync the log", closing, &never(), || {
        let start = Instant::now();
        shared.queue.sync()?;
        if marked.elapsed() >= MARK_SYNC_INTERVAL {
            marked = Instant::now();
            shared.queue.sync_mark()?;
        }
        Ok(interval.saturating_sub(start.elapsed()))
    });
}

/// Compacts, and prepares segments.
pub(super) fn maintain(shared: &Shared, closing: &Closing, nudges: &Receiver<()>) {
    let mut ebb = Ebb::default();
    repeat("compact the log", closing, nudges, || {
        let need = match ebb.is_running(Instant::now(), || shared.queue.level()) {
            true => Need::Draining,
            false => Need::Routine,
        };
        let has_more = shared.queue.maintain_for(need)?;
        Ok(if has_more {
            Duration::ZERO
        } else {
            UPKEEP_INTERVAL
        })
    });
}

/// Runs `step` until the scheduler closes, pausing for as long as it asks or until a nudge. A run
/// of failures is logged once.
fn repeat(
    task: &str,
    closing: &Closing,
    nudges: &Receiver<()>,
    mut step: impl FnMut() -> Result<Duration>,
) {
    let mut is_failing = false;
    loop {
        let pause = step().inspect_err(|error| {
            if !is_failing {
                tracing::error!(%error, "cannot {task}");
            }
        });
        is_failing = pause.is_err();
        let pause = pause.unwrap_or(Duration::from_secs(1));
        let nudges = if is_failing { &never() } else { nudges };
        select_biased! {
            recv(closing) -> _ => return,
            recv(nudges) -> _ => {}
            default(pause) => {}
        }
    }
}
