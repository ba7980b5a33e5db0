//! An embedded scheduler for millions of delayed records.

mod wheel;

pub use wheel::{TimerKey, Wheel};
