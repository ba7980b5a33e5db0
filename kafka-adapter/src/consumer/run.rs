//! Handlers on threads of their own.

use std::sync::Arc;
use std::thread;

use super::in_hand::InHand;
use super::machine::Shape;
use super::{Consumer, HandlerResult, Record};
use crate::{Error, Result};

impl Consumer {
    /// Runs `handler` on every record until [shut down](super::Handle::shut_down).
    ///
    /// Up to [`concurrency`](super::Builder::concurrency) threads call it, in order within each
    /// partition. A record on which it fails or panics is retried by its route's policy.
    ///
    /// # Errors
    /// As [`close`](Self::close), or [`Error::Thread`].
    pub fn run(
        self,
        handler: impl Fn(&Record) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<()> {
        self.run_threads(Shape::Slice, move |in_hand| in_hand.each(&handler))
    }

    /// As [`run`](Self::run), with a batch of one partition at a time. A failure has the effect of
    /// [`Batch::fail`](super::Batch::fail).
    ///
    /// # Errors
    /// As [`close`](Self::close), or [`Error::Thread`].
    pub fn run_batches(
        self,
        handler: impl Fn(&[Record]) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<()> {
        self.run_threads(Shape::Batch, move |in_hand| in_hand.whole(&handler))
    }

    fn run_threads(
        self,
        shape: Shape,
        work: impl Fn(&mut InHand) + Send + Sync + 'static,
    ) -> Result<()> {
        let work = Arc::new(work);
        for _ in 0..self.shared.rules.concurrency {
            let (shared, work) = (Arc::clone(&self.shared), Arc::clone(&work));
            // Never joined: a handler that hangs must not hang the shutdown.
            thread::Builder::new()
                .name("tourbillon-handler".into())
                .spawn(move || {
                    let wait = || shared.receive(shape, None).ok();
                    let mut next = wait();
                    while let Some(mut in_hand) = next {
                        work(&mut in_hand);
                        next = in_hand.exchange().or_else(wait);
                    }
                })
                .map_err(Error::Thread)?;
        }
        self.shared.wait_closed()
    }
}
