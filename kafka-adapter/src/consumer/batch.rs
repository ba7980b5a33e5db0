use std::fmt;
use std::marker::PhantomData;

use super::in_hand::InHand;
use super::{Consumer, HandlerError, HandlerResult, Record};

/// Records from a poll, with each route in its share and each partition in order.
///
/// End it with [`each`](Self::each), [`ack`](Self::ack) or [`fail`](Self::fail). If it is dropped
/// instead, the records that were not [marked](Record::mark_handled) come again. Its partitions
/// hand over nothing more until then, and a rebalance waits for it.
#[must_use = "its records come again unless it is ended with `each`, `ack` or `fail`"]
pub struct Batch<'a> {
    in_hand: InHand,
    /// Closing waits for batches, so the compiler makes sure that they end first.
    consumer: PhantomData<&'a Consumer>,
}

impl Batch<'_> {
    pub(super) fn new(in_hand: InHand) -> Self {
        Self {
            in_hand,
            consumer: PhantomData,
        }
    }

    /// Its records. There is at least one.
    pub fn records(&self) -> &[Record] {
        self.in_hand.records()
    }

    /// Runs `handler` on each record in turn.
    ///
    /// A record on which it fails or panics is retried, and the rest of that partition comes after
    /// it. On a rebalance or shutdown it stops early, and the rest come again, here or elsewhere.
    pub fn each(mut self, handler: impl FnMut(&Record) -> HandlerResult) {
        self.in_hand.each(handler);
    }

    /// Says that all records were handled.
    pub fn ack(mut self) {
        self.in_hand.finish(Ok(()));
    }

    /// Says that handling failed. The records that were not [marked](Record::mark_handled) come
    /// again in smaller batches, until the one at fault fails alone.
    pub fn fail(mut self, error: impl Into<HandlerError>) {
        self.in_hand.finish(Err(error.into()));
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}
