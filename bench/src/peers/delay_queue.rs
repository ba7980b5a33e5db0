//! tokio-util's `DelayQueue` as a [`Timer`], on a runtime of the receiving thread alone.

use std::sync::Mutex;

use anyhow::Result;
use futures::StreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::time::DelayQueue;

use crate::clock::until;
use crate::flow::Timer;

pub struct TokioTimer {
    sender: UnboundedSender<Vec<u64>>,
    receiver: Mutex<(UnboundedReceiver<Vec<u64>>, DelayQueue<u64>)>,
    runtime: Runtime,
}

impl TokioTimer {
    /// A timer that already holds `pending_us`.
    pub fn new(pending_us: &[u64]) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().build()?;
        // Spare room, so that the slab does not regrow while lag is measured.
        let mut queue = DelayQueue::with_capacity(pending_us.len() + 1_000_000);
        runtime.block_on(async { insert(&mut queue, pending_us) });
        let (sender, receiver) = unbounded_channel();
        let receiver = Mutex::new((receiver, queue));
        Ok(Self {
            sender,
            receiver,
            runtime,
        })
    }
}

fn insert(queue: &mut DelayQueue<u64>, deadlines_us: &[u64]) {
    for &deadline_us in deadlines_us {
        queue.insert(deadline_us, until(deadline_us));
    }
}

impl Timer for TokioTimer {
    fn send(&self, deadlines_us: &[u64]) -> Result<()> {
        Ok(self.sender.send(deadlines_us.to_vec())?)
    }

    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        let (sent, queue) = &mut *self.receiver.lock().expect("no holder panics");
        self.runtime.block_on(async {
            let mut left = count;
            while left > 0 {
                tokio::select! {
                    biased;
                    Some(due) = queue.next() => {
                        arrived(due.into_inner())?;
                        left -= 1;
                    }
                    Some(deadlines_us) = sent.recv() => insert(queue, &deadlines_us),
                }
            }
            Ok(())
        })
    }
}
