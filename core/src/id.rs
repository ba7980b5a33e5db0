//! The name of a record.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

/// Names a record for as long as it exists, across restarts and compaction.
///
/// A directory never gives out an id twice, and later records get greater ones. As text an id is a
/// decimal number.
///
/// ```
/// # let scheduler = tourbillon::Scheduler::in_memory()?;
/// let id = scheduler.schedule_after(std::time::Duration::from_secs(60), b"payload")?;
/// let stored = id.to_string();
/// assert!(scheduler.cancel(stored.parse()?)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) u64);

impl Id {
    /// No record has this id, so a change addressed to it does nothing.
    pub(crate) const NONE: Self = Self(0);

    /// The id as a number.
    pub fn to_u64(self) -> u64 {
        self.0
    }

    /// The inverse of [`to_u64`](Self::to_u64).
    pub fn from_u64(number: u64) -> Self {
        Self(number)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The text was not an [`Id`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record id is a decimal number: {0}")]
pub struct ParseIdError(ParseIntError);

impl FromStr for Id {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        text.trim().parse().map(Self).map_err(ParseIdError)
    }
}
