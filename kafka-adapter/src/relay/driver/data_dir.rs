//! The data directory: a lock, the instance's name, and a cache for each partition.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{iter, mem, thread};

use parking_lot::Mutex;
use tourbillon::{Limits, Queue};
use tracing::{error, warn};

use super::events::{Event, Postbox, next_orders};
use crate::relay::MAX_RECORD_BYTES;
use crate::relay::machine::Tenure;
use crate::{Error, Result};

const CACHE_PREFIX: &str = "partition-";

/// How long the cache of a partition that has moved away is kept, in case it comes back.
const SPARE_FOR: Duration = Duration::from_secs(3600);

/// How long the caches found at the start stay open unassigned. A killed process's session has to
/// time out before its partitions come back.
const WARM_FOR: Duration = Duration::from_secs(15);

/// Opening a cache reads all of it, or else waits for the disk several times.
const OPENING_THREADS: usize = 8;

pub(super) enum CacheOrder {
    Open { tenure: Tenure, wipe: bool },
    Close(i32),
}

#[derive(Debug)]
pub(super) struct DataDir {
    path: PathBuf,
    _lock: File,
    open: BTreeMap<i32, Arc<Queue>>,
    /// Opened while the relay was still connecting, and not yet asked for.
    warm: BTreeMap<i32, Queue>,
    spare_since: BTreeMap<i32, Instant>,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self> {
        let lock = || {
            fs::create_dir_all(path)?;
            let lock = File::create(path.join("lock"))?;
            lock.try_lock().map_err(|cause| match cause {
                TryLockError::Error(cause) => cause,
                TryLockError::WouldBlock => {
                    io::Error::other("another relay is using it; give each its own")
                }
            })?;
            let number = |entry: io::Result<fs::DirEntry>| {
                let name = entry.ok()?.file_name();
                name.to_str()?.strip_prefix(CACHE_PREFIX)?.parse().ok()
            };
            let spare = fs::read_dir(path)?.filter_map(number);
            Ok(Self {
                path: path.into(),
                _lock: lock,
                open: BTreeMap::new(),
                warm: BTreeMap::new(),
                spare_since: spare.map(|number| (number, Instant::now())).collect(),
            })
        };
        lock().map_err(|cause| unusable(path, cause))
    }

    /// A name that survives a restart, so that the new process aborts what the old one left open.
    pub fn instance_name(&self) -> Result<String> {
        let file = self.path.join("instance");
        let kept = fs::read_to_string(&file).ok();
        let kept = kept.and_then(|name| u64::from_str_radix(name.trim(), 16).ok());
        let name = format!("{:016x}", kept.unwrap_or_else(|| fastrand::u64(..)));
        if kept.is_none() {
            fs::write(&file, format!("{name}\n")).map_err(|cause| unusable(&self.path, cause))?;
        }
        Ok(name)
    }

    /// Opens, closes and compacts caches, all of which may wait for the disk.
    pub fn serve(mut self, orders: &Receiver<CacheOrder>, postbox: &Postbox) -> Result<()> {
        let found = self.spare_since.keys().copied().collect();
        let warm = in_parallel(found, |number| Some((number, self.load(number).ok()?)))?;
        self.warm = warm.into_iter().flatten().collect();
        let (started_at, mut patience) = (Instant::now(), Duration::ZERO);
        while let Some(orders) = next_orders(orders, patience) {
            let mut wanted = Vec::new();
            for order in orders {
                match order {
                    CacheOrder::Open { tenure, wipe } => wanted.push((tenure, wipe)),
                    CacheOrder::Close(partition) => {
                        self.open_all(mem::take(&mut wanted), postbox)?;
                        self.close(partition);
                    }
                }
            }
            self.open_all(wanted, postbox)?;
            let has_more = self.maintain(postbox)?;
            patience = Duration::from_millis(if has_more { 0 } else { 100 });
            if started_at.elapsed() > WARM_FOR {
                self.warm.clear();
            }
            self.remove_spares()?;
        }
        Ok(())
    }

    fn open_all(&mut self, wanted: Vec<(Tenure, bool)>, postbox: &Postbox) -> Result<()> {
        let claim = |(tenure, wipe): (Tenure, bool)| {
            self.spare_since.remove(&tenure.partition);
            (tenure, wipe, self.warm.remove(&tenure.partition))
        };
        let wanted = wanted.into_iter().map(claim).collect();
        let opened = in_parallel(wanted, |(tenure, wipe, warm): (Tenure, _, _)| {
            let queue = Arc::new(self.open(tenure.partition, wipe, warm)?);
            postbox.post(Event::Cache(tenure, queue.clone()));
            Ok((tenure.partition, queue))
        })?;
        (self.open).extend(opened.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    fn open(&self, partition: i32, wipe: bool, warm: Option<Queue>) -> Result<Queue> {
        if wipe {
            drop(warm);
        } else {
            match warm.map_or_else(|| self.load(partition), Ok) {
                Ok(queue) => return Ok(queue),
                Err(cause) => warn!(partition, %cause, "rebuilding the cache"),
            }
        }
        self.remove(partition)?;
        self.load(partition)
    }

    fn load(&self, partition: i32) -> Result<Queue> {
        let limits = Limits {
            max_payload_bytes: MAX_RECORD_BYTES,
            segment_bytes: 32 << 20,
            ..Limits::default()
        };
        Ok(Queue::open(self.cache_path(partition), limits)?)
    }

    fn close(&mut self, partition: i32) {
        if let Some(Err(cause)) = self.open.remove(&partition).map(|queue| queue.close()) {
            warn!(partition, %cause, "cannot close the cache");
        }
        self.spare_since.insert(partition, Instant::now());
    }

    /// Returns whether there is more to do at once.
    fn maintain(&self, postbox: &Postbox) -> Result<bool> {
        let mut has_more = false;
        for (&partition, queue) in &self.open {
            match queue.maintain() {
                Ok(more) => has_more |= more,
                Err(cause) if cause.is_damage() => {
                    error!(partition, %cause, "rebuilding a damaged cache");
                    postbox.post(Event::Damaged(partition));
                }
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(has_more)
    }

    fn remove_spares(&mut self) -> Result<()> {
        let is_old = |_: &i32, since: &mut Instant| since.elapsed() > SPARE_FOR;
        let old: Vec<_> = self.spare_since.extract_if(.., is_old).collect();
        old.iter().try_for_each(|&(number, _)| self.remove(number))
    }

    fn remove(&self, partition: i32) -> Result<()> {
        match fs::remove_dir_all(self.cache_path(partition)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(unusable(&self.path, cause)),
            _ => Ok(()),
        }
    }

    fn cache_path(&self, partition: i32) -> PathBuf {
        self.path.join(format!("{CACHE_PREFIX}{partition}"))
    }
}

/// The results, in no order.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Result<Vec<R>> {
    let threads = items.len().min(OPENING_THREADS);
    let (items, results) = (Mutex::new(items), Mutex::new(Vec::new()));
    let take_turns = || {
        for result in iter::from_fn(|| items.lock().pop()).map(&work) {
            results.lock().push(result);
        }
    };
    thread::scope(|scope| {
        (0..threads).try_for_each(|_| {
            let thread = thread::Builder::new().name("opening".into());
            thread.spawn_scoped(scope, take_turns).map(drop)
        })
    })
    .map_err(Error::Thread)?;
    Ok(results.into_inner())
}

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::DataDir {
        path: path.into(),
        cause,
    }
}
