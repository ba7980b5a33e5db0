//! The state machines behind the clients, for the simulator.
//!
//! They are given the time and do no I/O. Applications do not need this module, and it may change
//! in any release.

pub use crate::consumer::builder::check_group;
pub use crate::failure::Failure;
pub use crate::producer::builder::DEFAULT_CLOSE_TIMEOUT;
pub use crate::producer::envelope::{Envelope, When};
pub use crate::producer::outbox::{Channel, Outbox, OutboxLimits};

#[doc(inline)]
pub use crate::consumer::machine as consumer;

/// The relay's logic, and what it exchanges with its driver.
pub mod relay {
    pub use crate::relay::machine::{
        Action, Capacity, Ending, Extent, Fault, Input, Machine, Outcome, Round, Rules, Source,
        Survey, Tenure, Verdict, Write,
    };
    pub use crate::relay::timeouts::{
        SETTLE_BEFORE_REVOKE, SETTLE_BEFORE_STOP, TRANSACTION_TIMEOUT,
    };
}
