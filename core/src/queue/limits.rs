//! How much a queue may take, and how much it does.

use super::index::Index;
use crate::{Error, Result, wal};

/// How much a [`Queue`](crate::Queue) may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The largest payload. The default is 16 MiB, and the most is 512 MiB.
    pub max_payload_bytes: usize,
    /// The most that the directory may take, 64 KiB at least. By default only the disk limits it.
    pub max_disk_bytes: Option<u64>,
    /// The size that the log's segments grow to. The default is 64 MiB. It is kept between
    /// 4 KiB and 1 GiB, and to a sixteenth of `max_disk_bytes`.
    pub segment_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_payload_bytes: 16 << 20,
            max_disk_bytes: None,
            segment_bytes: wal::Options::default().segment_bytes,
        }
    }
}

impl Limits {
    pub(crate) fn check(self) -> Result<()> {
        let (name, rule) = if self.max_payload_bytes > 512 << 20 {
            ("max_payload_bytes", "may be 512 MiB at most")
        } else if self.max_disk_bytes.is_some_and(|bytes| bytes < 64 << 10) {
            ("max_disk_bytes", "must be 64 KiB at least")
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption { name, rule })
    }

    pub(super) fn for_log(self) -> wal::Options {
        wal::Options {
            segment_bytes: self.segment_bytes,
            max_disk_bytes: self.max_disk_bytes,
        }
    }
}

/// How many records a queue has, and the disk that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Records that have been neither acknowledged nor cancelled.
    pub pending: usize,
    /// How many of them receivers hold.
    pub in_hand: usize,
    /// What they take in the log, headers included.
    pub live_bytes: u64,
    /// The size of the log's segments, reserved room included.
    pub disk_bytes: u64,
    /// How many segments there are.
    pub segments: usize,
}

impl Usage {
    pub(super) fn of(index: &Index, disk_bytes: u64, segments: usize) -> Self {
        Self {
            pending: index.table.len(),
            in_hand: index.in_hand,
            live_bytes: index.shelf.live_bytes(),
            disk_bytes,
            segments,
        }
    }
}
