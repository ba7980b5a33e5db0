//! What can go wrong.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{MAX_KEY_BYTES, wal};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The scheduler or queue was closed.
    #[error("the scheduler is closed")]
    Closed,
    /// A payload is over the limit. Nothing was scheduled.
    #[error(
        "a payload of {bytes} bytes is over the limit of {limit_bytes}: raise max_payload_bytes"
    )]
    PayloadTooLarge {
        /// The size of the payload.
        bytes: usize,
        /// The limit in effect.
        limit_bytes: usize,
    },
    /// A key is longer than [`MAX_KEY_BYTES`]. Nothing was changed.
    #[error("a key of {bytes} bytes is over the limit of {MAX_KEY_BYTES}")]
    KeyTooLarge {
        /// The size of the key.
        bytes: usize,
    },
    /// A batch takes more than [`wal::MAX_BATCH_BYTES`] in the log. Nothing was changed.
    #[error("a batch may take {} bytes at most: split it", wal::MAX_BATCH_BYTES)]
    BatchTooLarge,
    /// The directory has no ids left to give out. Its records can still be received and removed.
    #[error("the directory has used up its ids: drain it, and go on in a new one")]
    IdsUsedUp,
    /// A batch does not fit within `max_disk_bytes` though no record is pending. Nothing was changed.
    #[error(
        "a batch of {bytes} bytes needs about four times that of disk, and max_disk_bytes is \
         {limit_bytes}: raise it or split the batch"
    )]
    DiskLimitTooLow {
        /// What the batch takes in the log.
        bytes: usize,
        /// The limit in effect.
        limit_bytes: u64,
    },
    /// An option has a value that cannot work.
    #[error("{name} {rule}")]
    InvalidOption {
        /// The option.
        name: &'static str,
        /// What it has to be.
        rule: &'static str,
    },
    /// [`salvage`](crate::salvage) will not write among other files.
    #[error("{path:?} is not empty: salvage into a new directory")]
    NotEmpty {
        /// The directory.
        path: PathBuf,
    },
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<io::Error>),
    /// The log refused or failed.
    #[error(transparent)]
    Log(wal::Error),
}

impl Error {
    /// Whether the disk, or the share of it that may be used, is full. Nothing was changed, and the
    /// call can succeed once records have been acknowledged or cancelled.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Log(error) if error.is_full())
    }

    /// Whether confirmed data is unreadable. [`salvage`](crate::salvage) recovers the rest.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Log(wal::Error::Damaged { .. }))
    }
}

impl From<wal::Error> for Error {
    fn from(error: wal::Error) -> Self {
        match error {
            wal::Error::Closed => Self::Closed,
            wal::Error::BatchTooLarge { .. } => Self::BatchTooLarge,
            other => Self::Log(other),
        }
    }
}
