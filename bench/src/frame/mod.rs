//! What every run shares: how to pick cases, take fair figures and state targets.
//!
//! ```text
//! suite.case("schedule", |suite| {
//!     let count = suite.size(1_000_000, 10_000);
//!     let rates = interleave(suite.rounds(), &rivals, |rival| Ok([rival.rate(count)?]))?;
//!     suite.add(
//!         Row::new("Durable schedule", Unit::PerSecond, rates[0][0])
//!             .against("fjall", rates[1][0])
//!             .goal(Goal::Times(3.0)),
//!     );
//!     Ok(())
//! })
//! ```

mod heap;
mod machine;
mod results;
mod rounds;
mod row;
mod suite;
mod table;
mod warm;

pub use heap::{CountingAllocator, HeapMeter};
pub use machine::Machine;
pub use results::Results;
pub use rounds::{interleave, median, per_second};
pub use row::{Goal, Row, Unit};
pub(crate) use suite::write;
pub use suite::{Options, Suite};
pub use tourbillon_lag::{Lags, Plot, format_count, format_ns};
pub use warm::WarmHeap;
