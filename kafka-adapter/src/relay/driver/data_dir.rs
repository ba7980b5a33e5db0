//! The data directory: a lock, the instance's name, and a cache for each partition.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tourbillon::{Limits, Queue};
use tracing::{error, warn};

use super::events::{Event, Postbox, next_orders};
use super::settings::MAX_RECORD_BYTES;
use crate::relay::machine::Tenure;
use crate::{Error, Result};

const CACHE_PREFIX: &str = "partition-";

/// How long the cache of a partition that has moved away is kept, in case it comes back.
const SPARE_FOR: Duration = Duration::from_secs(3600);

pub(super) enum CacheOrder {
    Open { tenure: Tenure, wipe: bool },
    Close(i32),
}

#[derive(Debug)]
pub(super) struct DataDir {
    path: PathBuf,
    _lock: File,
    open: BTreeMap<i32, Arc<Queue>>,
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
        let mut patience = Duration::ZERO;
        while let Some(orders) = next_orders(orders, patience) {
            for order in orders {
                match order {
                    CacheOrder::Open { tenure, wipe } => {
                        postbox.post(Event::Cache(tenure, self.open(tenure.partition, wipe)?));
                    }
                    CacheOrder::Close(partition) => self.close(partition),
                }
            }
            let has_more = self.maintain(postbox)?;
            patience = Duration::from_millis(if has_more { 0 } else { 100 });
            self.remove_spares()?;
        }
        Ok(())
    }

    fn open(&mut self, partition: i32, wipe: bool) -> Result<Arc<Queue>> {
        self.spare_since.remove(&partition);
        let limits = Limits {
            max_payload_bytes: MAX_RECORD_BYTES,
            segment_bytes: 32 << 20,
            ..Limits::default()
        };
        let open = || Queue::open(self.cache_path(partition), limits);
        let kept = (!wipe).then(open).and_then(|opened| {
            let failed = |cause: &_| warn!(partition, %cause, "rebuilding the cache");
            opened.inspect_err(failed).ok()
        });
        let queue = Arc::new(match kept {
            Some(queue) => queue,
            None => {
                self.remove(partition)?;
                open()?
            }
        });
        self.open.insert(partition, queue.clone());
        Ok(queue)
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

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::DataDir {
        path: path.into(),
        cause,
    }
}
