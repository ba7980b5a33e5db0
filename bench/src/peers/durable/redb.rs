//! redb, drained through a cursor. Its unsynced removals do not even survive a killed process.

use std::ops::{Bound, Range};
use std::path::Path;

use anyhow::Result;
use redb::{Database, Durability, TableDefinition};

use super::{CACHE_BYTES, deadline_us, key};
use crate::store::{Rival, Store};
use crate::workload::{BATCH, Workload};

pub const RIVAL: Rival = ("redb", open);

const RECORDS: TableDefinition<u128, &[u8]> = TableDefinition::new("records");

fn open(dir: &Path) -> Result<Box<dyn Store>> {
    let database = Database::builder()
        .set_cache_size(CACHE_BYTES)
        .create(dir.join("redb"))?;
    Ok(Box::new(database))
}

impl Store for Database {
    fn schedule(&mut self, workload: &Workload, range: Range<usize>) -> Result<()> {
        let transaction = self.begin_write()?;
        let mut records = transaction.open_table(RECORDS)?;
        for (arrival, (deadline_us, payload)) in range.clone().zip(workload.records(range)) {
            records.insert(key(deadline_us, arrival), payload)?;
        }
        drop(records);
        Ok(transaction.commit()?)
    }

    fn take(&mut self, visit: &mut dyn FnMut(u64, &[u8])) -> Result<()> {
        let mut transaction = self.begin_write()?;
        transaction.set_durability(Durability::None)?;
        let mut records = transaction.open_table(RECORDS)?;
        let mut cursor = records.lower_bound_mut(Bound::<u128>::Unbounded)?;
        for _ in 0..BATCH {
            let Some((key, payload)) = cursor.remove_next()? else {
                break;
            };
            visit(deadline_us(key.value()), payload.value());
        }
        cursor.close()?;
        drop(records);
        Ok(transaction.commit()?)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(self.begin_write()?.commit()?)
    }
}
