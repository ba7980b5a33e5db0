//! SQLite with a write-ahead log, an exclusive lock, and one delete for each drained batch.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

use super::CACHE_BYTES;
use crate::store::{Rival, Store};
use crate::workload::{BATCH, Workload};

pub const RIVAL: Rival = ("SQLite", open);

fn open(dir: &Path) -> Result<Box<dyn Store>> {
    let connection = Connection::open(dir.join("sqlite"))?;
    let cache_kib = CACHE_BYTES / 1024;
    connection.execute_batch(&format!(
        "PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA cache_size = -{cache_kib};
         PRAGMA wal_autocheckpoint = 50000;
         CREATE TABLE records (deadline INTEGER, arrival INTEGER, payload BLOB,
                               PRIMARY KEY (deadline, arrival)) WITHOUT ROWID;"
    ))?;
    Ok(Box::new(connection))
}

impl Store for Connection {
    fn schedule(&mut self, workload: &Workload, range: Range<usize>) -> Result<()> {
        let transaction = self.transaction()?;
        let mut insert = transaction.prepare_cached("INSERT INTO records VALUES (?, ?, ?)")?;
        for (arrival, (deadline_us, payload)) in range.clone().zip(workload.records(range)) {
            insert.execute((deadline_us as i64, arrival as i64, payload))?;
        }
        drop(insert);
        Ok(transaction.commit()?)
    }

    fn take(&mut self, visit: &mut dyn FnMut(u64, &[u8])) -> Result<()> {
        self.pragma_update(None, "synchronous", "NORMAL")?;
        let mut last = (0_i64, 0_i64);
        let mut select = self.prepare_cached("SELECT * FROM records ORDER BY 1, 2 LIMIT ?")?;
        let mut rows = select.query([BATCH as i64])?;
        while let Some(row) = rows.next()? {
            last = (row.get(0)?, row.get(1)?);
            visit(last.0 as u64, row.get_ref(2)?.as_blob()?);
        }
        let delete = "DELETE FROM records WHERE (deadline, arrival) <= (?, ?)";
        self.prepare_cached(delete)?.execute(last)?;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        // Any synced commit covers those before it, and costs less than a checkpoint.
        Ok(self.execute_batch("PRAGMA synchronous = FULL; PRAGMA user_version = 1;")?)
    }
}
