//! Looking into a directory that is not open, and rescuing a damaged one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::commit::ID_BLOCK;
use super::index::Index;
use super::listing::Records;
use super::op::{Op, Standing};
use super::replay::Replay;
use super::{Limits, Usage};
use crate::wal::{self, Directory, Gap, Log, Storage};
use crate::{Error, Id, Result};

/// What a directory holds. The directory stays locked until this is dropped.
#[derive(Debug)]
pub struct Inspection {
    index: Mutex<Index>,
    checkpoint: Option<super::ledger::Checkpoint>,
    contents: wal::Contents,
    _lock: Arc<Directory>,
}

impl Inspection {
    /// How many records there are, and the disk that they take.
    pub fn usage(&self) -> Usage {
        Usage::of(
            &self.index.lock(),
            self.contents.disk_bytes,
            self.contents.segments,
        )
    }

    /// The records, in order of id.
    pub fn records(&self) -> Records<'_> {
        Records::new(&self.index)
    }

    /// The latest [checkpoint](crate::Batch::checkpoint).
    pub fn checkpoint(&self) -> Option<&[u8]> {
        Some(&self.checkpoint.as_ref()?.bytes)
    }
}

/// Reads a directory and verifies every checksum in it. It changes nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path();
/// let scheduler = tourbillon::Scheduler::open(path)?;
/// scheduler.schedule_after(std::time::Duration::from_secs(60), b"payload")?;
/// scheduler.close()?;
/// assert_eq!(tourbillon::inspect(path)?.usage().pending, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the directory is open elsewhere, holds no log, has a newer format, or is
/// [damaged](Error::is_damage).
pub fn inspect(dir: impl AsRef<Path>) -> Result<Inspection> {
    let directory = Arc::new(Directory::open(dir)?.read_only());
    let index = Mutex::new(Index::for_replay());
    let mut replay = Replay::new(&index);
    let contents = wal::read(directory.clone(), |segment, entry| {
        replay.visit(segment, entry)
    })?;
    let (ledger, _) = replay.finish(&contents.ring);
    Ok(Inspection {
        index,
        checkpoint: ledger.checkpoint,
        contents,
        _lock: directory,
    })
}

/// What [`salvage`] rescued, and what it could not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Salvaged {
    /// How many records the new directory has.
    pub records: usize,
    /// What could not be read. A record in a gap is lost. If a gap held an acknowledgement, a
    /// cancel or a reschedule, its record is back as it was before that.
    pub gaps: Vec<Gap>,
    /// The last checkpoint that could be read. The new directory has it only if there are no gaps,
    /// since it would vouch for records that may be missing.
    pub checkpoint: Option<Vec<u8>>,
}

/// Copies every intact record of a damaged directory to a new one, with its id, key, deadline,
/// order and attempt count. The damaged directory is left as it is.
///
/// ```no_run
/// let salvaged = tourbillon::salvage("reminders", "reminders-rescued")?;
/// for gap in &salvaged.gaps {
///     eprintln!("lost {gap}");
/// }
/// # Ok::<(), tourbillon::Error>(())
/// ```
///
/// # Errors
/// If `from` is open elsewhere, holds no log or has a newer format, or if `to` is not empty or
/// cannot be written.
pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvaged> {
    let source = Arc::new(Directory::open(from)?.read_only());
    let index = Mutex::new(Index::for_replay());
    let mut rescue = Rescue {
        replay: Replay::new(&index),
        standings: BTreeMap::new(),
        highest_number: 0,
    };
    let (contents, gaps) = wal::salvage(source.clone(), |segment, entry| {
        rescue.visit(segment, entry)
    })?;
    let (ledger, _) = rescue.replay.finish(&contents.ring);

    let target = Directory::create(to)?;
    if !target.list().is_ok_and(|names| names.is_empty()) {
        let path = target.path().into();
        return Err(Error::NotEmpty { path });
    }
    let log = Log::open(Arc::new(target), Limits::default().for_log(), |_, _| Ok(()))?;
    let mut batch = wal::Batch::new();
    // The entries that set the latest ids aside may be among the lost.
    let id_limit = ledger.id_limit.max(rescue.highest_number);
    Op::IdLimit(id_limit.saturating_add(256 * ID_BLOCK)).push_to(&mut batch);
    let checkpoint = ledger.checkpoint.map(|kept| kept.bytes.to_vec());
    if let Some(checkpoint) = checkpoint.as_ref().filter(|_| gaps.is_empty()) {
        Op::Checkpoint(checkpoint).push_to(&mut batch);
    }
    let mut records = 0;
    for record in Records::new(&index) {
        let mut record = record?;
        record.standing = *rescue
            .standings
            .get(&record.id())
            .unwrap_or(&record.standing);
        if batch.size_bytes() > 1 << 20 {
            log.append(&mut batch, 0)?;
            batch.clear();
        }
        record.to_op().push_to(&mut batch);
        records += 1;
    }
    log.append(&mut batch, 0)?;
    log.close()?;
    Ok(Salvaged {
        records,
        gaps,
        checkpoint,
    })
}

/// A replay that does not follow amendments to their origins, since those may be lost while an
/// earlier copy of the record is intact.
struct Rescue<'a> {
    replay: Replay<'a>,
    standings: BTreeMap<Id, Standing>,
    highest_number: u64,
}

impl Rescue<'_> {
    fn visit(&mut self, segment: &Arc<wal::Segment>, entry: wal::Entry<'_>) -> wal::Result<()> {
        match Op::of(segment, entry)? {
            Op::Amend(amend) => {
                self.highest_number = self.highest_number.max(amend.standing.arrival);
                self.standings.insert(amend.id, amend.standing);
                return Ok(());
            }
            Op::Schedule(schedule) => {
                self.highest_number = self.highest_number.max(schedule.standing.arrival);
                self.standings.remove(&schedule.id);
            }
            _ => {}
        }
        self.replay.visit(segment, entry)
    }
}
