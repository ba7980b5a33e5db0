//! What can go wrong, and on which file.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::format::{FORMAT_VERSION, MAX_BATCH_BYTES};

/// The result of a log operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a log operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a call.
    #[error("cannot {action} {path:?}: {cause}")]
    Io {
        /// What was attempted.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// The directory is open elsewhere.
    #[error("{path:?} is locked: it is already open, in this process or another")]
    Locked {
        /// The directory.
        path: PathBuf,
    },
    /// There is no log to read.
    #[error("{path:?} holds no log")]
    NoLog {
        /// The directory.
        path: PathBuf,
    },
    /// The last segment has the highest number that there is.
    #[error("the log in {path:?} has used up its segment numbers: salvage it into a new directory")]
    NumbersUsedUp {
        /// The directory.
        path: PathBuf,
    },
    /// The directory holds no log, and has a file with a name that a log would use.
    #[error("{path:?} is not part of a log: give the log a directory of its own")]
    ForeignFile {
        /// The file.
        path: PathBuf,
    },
    /// The disk has no room. Nothing was written.
    #[error("the disk is full: no space to extend {path:?}")]
    DiskFull {
        /// The file that could not grow.
        path: PathBuf,
    },
    /// The log would outgrow [`Options::max_disk_bytes`](crate::Options). Nothing was written.
    #[error("the log in {path:?} is full: it may use {limit_bytes} bytes of disk")]
    LimitReached {
        /// The directory.
        path: PathBuf,
        /// The limit.
        limit_bytes: u64,
    },
    /// A batch is larger than [`MAX_BATCH_BYTES`].
    #[error("a batch of {bytes} bytes is over the limit of {MAX_BATCH_BYTES}: split it")]
    BatchTooLarge {
        /// The size of the batch.
        bytes: usize,
    },
    /// Data that was confirmed is no longer what was written.
    #[error("{path:?} is damaged at offset {offset}: {cause}; salvage recovers what is intact")]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where in the file the damage starts.
        offset: u64,
        /// What is wrong there.
        cause: &'static str,
    },
    /// A later release wrote this log.
    #[error(
        "{path:?} has format version {version}, and this release reads version {FORMAT_VERSION}: \
         open it with a newer release"
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The version that it names.
        version: u32,
    },
    /// After a failed sync the disk's contents are unknown, and a retry could falsely succeed.
    #[error("the log refuses writes until it is reopened, because of an earlier failure: {0}")]
    Poisoned(Box<Error>),
    /// The log was closed.
    #[error("the log is closed")]
    Closed,
}

impl Error {
    /// Whether the call was refused for lack of room, and may succeed once some is freed.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::DiskFull { .. } | Self::LimitReached { .. })
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, cause: io::Error) -> Self {
        let path = path.into();
        match cause.kind() {
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => Self::DiskFull { path },
            _ => Self::Io {
                action,
                path,
                cause: Arc::new(cause),
            },
        }
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, offset: u32, cause: &'static str) -> Self {
        Self::Damaged {
            path: path.into(),
            offset: offset.into(),
            cause,
        }
    }
}
