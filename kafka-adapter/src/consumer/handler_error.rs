use std::any::Any;
use std::error::Error;
use std::fmt;
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The cause rides in a dead letter's header, where it must not crowd out the record.
const LONGEST_CAUSE_BYTES: usize = 1024;

/// What a handler returns.
pub type HandlerResult = Result<(), HandlerError>;

/// Why a handler failed. `?` makes one from any error or string, and the record is retried.
///
/// ```
/// use tourbillon_kafka::consumer::{HandlerError, HandlerResult, Record};
///
/// fn handle(record: &Record) -> HandlerResult {
///     let path = str::from_utf8(record.value().unwrap_or_default());
///     std::fs::remove_file(path.map_err(HandlerError::permanent)?)?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HandlerError {
    pub(super) cause: String,
    pub(super) permanent: bool,
}

impl HandlerError {
    /// A failure that no retry will cure: the record goes straight to the dead-letter topic.
    pub fn permanent(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            permanent: true,
            ..Self::from(cause)
        }
    }

    pub(super) fn from_panic(panic: Box<dyn Any + Send>) -> Self {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let text = owned.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("panicked: {}", text.unwrap_or("no message")).into()
    }

    /// Runs a handler, and counts a panic as a failure.
    pub(super) fn catch(handler: impl FnOnce() -> HandlerResult) -> HandlerResult {
        catch_unwind(AssertUnwindSafe(handler)).unwrap_or_else(|panic| Err(Self::from_panic(panic)))
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut cause = error.to_string();
        for source in successors(error.source(), |&error| error.source()).take(8) {
            cause = format!("{cause}: {source}");
        }
        cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE_BYTES));
        Self {
            cause,
            permanent: false,
        }
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}
