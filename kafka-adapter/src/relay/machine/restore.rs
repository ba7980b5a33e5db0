//! Brings a cache up to the end of its state partition.

use std::sync::Arc;

use tourbillon::{Batch, Queue};

use super::Survey;
use super::checkpoint::Checkpoint;
use super::places::{Place, Places};
use crate::Result;
use crate::relay::format::{Entry, Origin, StateRecord};

const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// A partition whose state records are being read.
#[derive(Debug)]
pub(super) struct Restore {
    pub cache: Arc<Queue>,
    pub survey: Survey,
    pub checkpoint: Checkpoint,
    pub surveyed_us: u64,
    /// Built when the first record needs it, which spares a cache that is up to date.
    places: Option<Places>,
    batch: Batch,
    batch_bytes: usize,
    /// The origins of the batch's schedules, in order.
    staged: Vec<Origin>,
    scratch: Vec<u8>,
}

impl Restore {
    pub fn new(
        cache: Arc<Queue>,
        survey: Survey,
        checkpoint: Checkpoint,
        surveyed_us: u64,
    ) -> Self {
        Self {
            cache,
            survey,
            checkpoint,
            surveyed_us,
            places: None,
            batch: Batch::new(),
            batch_bytes: 0,
            staged: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// The offsets that are left to read.
    pub fn remaining(&self) -> u64 {
        u64::try_from(self.survey.state.end - self.checkpoint.read_from()).unwrap_or(0)
    }

    /// Applies the record at `offset`, whose value is `value`.
    pub fn apply(&mut self, offset: i64, record: &StateRecord<'_>, value: &[u8]) -> Result<()> {
        match record {
            StateRecord::Progress(progress, _) => self.checkpoint.progress = Some(*progress),
            StateRecord::Pending(entry) => self.store(entry, value)?,
            StateRecord::Gone(origin) => self.erase(*origin)?,
            StateRecord::Foreign => {}
        }
        self.advance(offset.saturating_add(1));
        if self.batch.len() >= BATCH_RECORDS || self.batch_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn advance(&mut self, position: i64) {
        self.checkpoint.state_offset = self.checkpoint.state_offset.max(position);
    }

    /// Writes what is left, and records that the cache had caught up when the end was looked up.
    pub fn finish(&mut self) -> Result<()> {
        self.checkpoint.caught_up_us = self.surveyed_us;
        self.flush()
    }

    /// A second record from one origin, which at-least-once delivery can write, replaces the first.
    fn store(&mut self, entry: &Entry<'_>, value: &[u8]) -> Result<()> {
        let origin = entry.origin;
        self.erase(origin)?;
        self.checkpoint.has_ids |= entry.id().is_some();
        let input_end = &mut self.checkpoint.input_end;
        *input_end = origin.offset.saturating_add(1).max(*input_end);
        self.places()?.replace(origin, Place::Staged);
        self.scratch.clear();
        self.scratch.extend(origin.encode());
        self.scratch.extend_from_slice(value);
        self.batch.schedule(entry.turn_us(), &self.scratch);
        self.batch_bytes += value.len();
        self.staged.push(origin);
        Ok(())
    }

    fn erase(&mut self, origin: Origin) -> Result<()> {
        match self.places()?.replace(origin, Place::Nowhere) {
            Place::Cached(id) => {
                self.batch.cancel(id);
            }
            // It has no id to cancel it by until the batch is written.
            Place::Staged => {
                self.flush()?;
                self.erase(origin)?;
            }
            Place::Nowhere => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.batch.checkpoint(self.checkpoint.encode());
        let receipt = self.cache.commit(&mut self.batch)?;
        self.batch_bytes = 0;
        if let Some(places) = &mut self.places {
            for (origin, id) in self.staged.drain(..).zip(receipt.ids()) {
                places.replace(origin, Place::Cached(id));
            }
        }
        Ok(())
    }

    fn places(&mut self) -> Result<&mut Places> {
        Ok(match &mut self.places {
            Some(places) => places,
            none => none.insert(Places::of(&self.cache)?),
        })
    }
}
