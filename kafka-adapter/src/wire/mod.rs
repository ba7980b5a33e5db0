//! The headers that the relay speaks, and their parser.
//!
//! Parsing is pure, and allocates only for an error or an unusual spelling.
//!
//! ```
//! use tourbillon_kafka::wire::{self, Request};
//!
//! let headers = [(wire::FOR, "1h 30m"), (wire::TOPIC, "reminders")]
//!     .map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
//! let Request::Schedule(schedule) = wire::parse(headers, false, 0)? else {
//!     unreachable!("there is no cancel header");
//! };
//! assert_eq!(schedule.deadline_us, 90 * 60 * 1_000_000);
//! assert_eq!(schedule.topic, "reminders");
//! # Ok::<(), wire::Invalid>(())
//! ```

mod duration;
mod invalid;
mod names;
mod request;
#[cfg(test)]
mod tests;
mod time;

pub use duration::parse_duration;
pub use invalid::{DurationFault, Excerpt, Invalid, TimeFault};
pub use names::{
    CANCEL, CANCEL_COPY, ERROR, EVERY_PARTITION, FOR, ID, INPUT_OFFSET, INPUT_PARTITION,
    INPUT_TOPIC, PARTITION, TIMEBRIDGE_WHEN, TIMEBRIDGE_WHERE, TOPIC, UNTIL, is_delivered,
    is_error_header,
};
pub use request::{Cancel, MAX_ID_BYTES, Request, Schedule, parse};
pub use time::parse_time;
