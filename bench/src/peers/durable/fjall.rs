//! fjall, with no compression and no filters, which a queue has no use for.

use std::ops::{Bound, Range};
use std::path::Path;

use anyhow::Result;
use fjall::config::FilterPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, UserKey};

use super::{CACHE_BYTES, deadline_us, key};
use crate::store::{Rival, Store};
use crate::workload::{BATCH, Workload};

pub const RIVAL: Rival = ("fjall", open);

struct Fjall {
    database: Database,
    records: Keyspace,
    /// Where the last batch ended. Starting at the front would step over every tombstone.
    resume: Bound<UserKey>,
}

fn open(dir: &Path) -> Result<Box<dyn Store>> {
    let database = Database::builder(dir)
        .cache_size(CACHE_BYTES as u64)
        .open()?;
    let records = database.keyspace("records", || {
        KeyspaceCreateOptions::default().filter_policy(FilterPolicy::disabled())
    })?;
    Ok(Box::new(Fjall {
        database,
        records,
        resume: Bound::Unbounded,
    }))
}

impl Store for Fjall {
    fn schedule(&mut self, workload: &Workload, range: Range<usize>) -> Result<()> {
        let mut batch = self.database.batch();
        for (arrival, (deadline_us, payload)) in range.clone().zip(workload.records(range)) {
            batch.insert(
                &self.records,
                key(deadline_us, arrival).to_be_bytes(),
                payload,
            );
        }
        Ok(batch.durability(Some(PersistMode::SyncData)).commit()?)
    }

    fn take(&mut self, visit: &mut dyn FnMut(u64, &[u8])) -> Result<()> {
        let mut batch = self.database.batch();
        let rest = (self.resume.clone(), Bound::Unbounded);
        for record in self.records.range(rest).take(BATCH) {
            let (key, payload) = record.into_inner()?;
            visit(
                deadline_us(u128::from_be_bytes(key[..].try_into()?)),
                &payload,
            );
            self.resume = Bound::Excluded(key.clone());
            batch.remove(&self.records, key);
        }
        Ok(batch.durability(Some(PersistMode::Buffer)).commit()?)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(self.database.persist(PersistMode::SyncData)?)
    }
}
