//! Handlers as futures, on any runtime. A thread does the waiting, since runtimes' timers tick in
//! milliseconds.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::thread;

use futures_channel::{mpsc, oneshot};
use futures_util::future::{Either, select};
use futures_util::{FutureExt, StreamExt};

use super::in_hand::InHand;
use super::machine::Shape;
use super::{Consumer, Handle, HandlerError, HandlerResult, Record};
use crate::{Error, Result};

struct ShutDownOnDrop(Handle);

impl Consumer {
    /// As [`run`](Self::run), with up to [`concurrency`](super::Builder::concurrency) of the
    /// handler's futures in progress within this one.
    ///
    /// Dropping the future starts a shutdown that nobody waits for. Records that were in progress
    /// are not committed.
    ///
    /// # Errors
    /// As [`close`](Self::close), or [`Error::Thread`].
    pub async fn run_async<F>(self, handler: impl Fn(Record) -> F) -> Result<()>
    where
        F: Future<Output = HandlerResult>,
    {
        let handler = &handler;
        self.run_futures(Shape::Slice, |mut in_hand| async move {
            while let Some(record) = in_hand.next_record().cloned() {
                let result = catch(async { handler(record).await }).await;
                in_hand.finish_record(result);
            }
            in_hand
        })
        .await
    }

    /// As [`run_async`](Self::run_async), with a batch of one partition at a time.
    ///
    /// # Errors
    /// As [`close`](Self::close), or [`Error::Thread`].
    pub async fn run_batches_async<F>(self, handler: impl Fn(Vec<Record>) -> F) -> Result<()>
    where
        F: Future<Output = HandlerResult>,
    {
        let handler = &handler;
        self.run_futures(Shape::Batch, |mut in_hand| async move {
            let records = in_hand.records().to_vec();
            let result = catch(async { handler(records).await }).await;
            in_hand.finish(result);
            in_hand
        })
        .await
    }

    async fn run_futures<F>(self, shape: Shape, work: impl Fn(InHand) -> F) -> Result<()>
    where
        F: Future<Output = InHand>,
    {
        // The machine limits how many handouts are out.
        let (hand_over, handouts) = mpsc::unbounded();
        let (report, outcome) = oneshot::channel();
        let _guard = ShutDownOnDrop(self.handle());
        thread::Builder::new()
            .name("tourbillon-async".into())
            .spawn(move || {
                while let Ok(in_hand) = self.shared.receive(shape, None)
                    && hand_over.unbounded_send(in_hand).is_ok()
                {}
                drop(hand_over);
                // Nobody listens if the future was dropped.
                let _ = report.send(self.close());
            })
            .map_err(Error::Thread)?;
        let work = &work;
        let handlers = pin!(
            handouts.for_each_concurrent(None, |mut in_hand| async move {
                while let Some(next) = work(in_hand).await.exchange() {
                    in_hand = next;
                    give_way().await;
                }
            })
        );
        let outcome = match select(handlers, outcome).await {
            Either::Left(((), outcome)) => outcome.await,
            Either::Right((outcome, _overdue_handlers)) => outcome,
        };
        outcome.unwrap_or(Err(Error::Uncommitted("the consumer's thread panicked")))
    }
}

impl Drop for ShutDownOnDrop {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

/// A handler that never waits would otherwise keep its task for as long as there is a backlog.
async fn give_way() {
    let mut has_given_way = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_given_way, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

async fn catch(handler: impl Future<Output = HandlerResult>) -> HandlerResult {
    let result = AssertUnwindSafe(handler).catch_unwind().await;
    result.unwrap_or_else(|panic| Err(HandlerError::from_panic(panic)))
}
