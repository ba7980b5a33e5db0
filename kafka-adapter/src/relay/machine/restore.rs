//! Brings a cache up to the end of its state partition.

use std::sync::Arc;

use tourbillon::{Batch, Queue};

use super::Survey;
use super::bundles::member_id;
use super::checkpoint::Checkpoint;
use super::places::{Place, Places};
use crate::Result;
use crate::relay::format::{Bundle, Entry, Mask, StateRecord};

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
    /// The bundles that the batch schedules, in order.
    staged: Vec<Bundle>,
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
            staged: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// The offsets that are left to read.
    pub fn remaining(&self) -> u64 {
        u64::try_from(self.survey.state.end - self.checkpoint.read_from()).unwrap_or(0)
    }

    /// Applies the record at `offset`.
    pub fn apply(&mut self, offset: i64, record: &StateRecord<'_>) -> Result<()> {
        match record {
            StateRecord::Progress(progress, _) => self.checkpoint.progress = Some(*progress),
            StateRecord::Pending(bundle, entries) => self.store(*bundle, entries)?,
            StateRecord::Gone(bundle, mask) => self.erase(*bundle, *mask)?,
            StateRecord::Foreign => {}
        }
        self.advance(offset.saturating_add(1));
        if self.batch.len() >= BATCH_RECORDS || self.batch.size_bytes() >= BATCH_BYTES {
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

    /// A second record with one key, which at-least-once delivery can write, replaces the first.
    fn store(&mut self, bundle: Bundle, entries: &[Entry<'_>]) -> Result<()> {
        self.erase(bundle, bundle.all())?;
        let input_end = &mut self.checkpoint.input_end;
        *input_end = bundle.origin(bundle.len).offset.max(*input_end);
        self.places()?.replace(bundle, Place::Staged);
        for entry in entries {
            self.checkpoint.has_ids |= entry.id().is_some();
            let encoded = entry.encode(&mut self.scratch);
            self.batch.schedule(entry.turn_us(), encoded);
        }
        self.staged.push(bundle);
        Ok(())
    }

    fn erase(&mut self, bundle: Bundle, mask: Mask) -> Result<()> {
        match self.places()?.get(bundle) {
            Place::Cached(first) => {
                let ids = bundle.members(mask).map(|index| member_id(first, index));
                // Each mask repeats those before it.
                for id in ids.filter(|&id| self.cache.contains(id)) {
                    self.batch.cancel(id);
                }
                if mask == bundle.all() {
                    self.places()?.replace(bundle, Place::Nowhere);
                }
            }
            // It has no ids to cancel it by until the batch is written.
            Place::Staged => {
                self.flush()?;
                self.erase(bundle, mask)?;
            }
            Place::Nowhere => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.batch.checkpoint(self.checkpoint.encode());
        let receipt = self.cache.commit(&mut self.batch)?;
        if let (Some(places), Some(mut first)) = (&mut self.places, receipt.ids().next()) {
            for bundle in self.staged.drain(..) {
                places.replace(bundle, Place::Cached(first));
                first = member_id(first, bundle.len);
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
