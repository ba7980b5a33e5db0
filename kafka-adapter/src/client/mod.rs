//! rdkafka clients, set up the way this crate's own are.
//!
//! For tools that work beside a consumer, producer or relay and share its [`Connection`].
//!
//! [`Connection`]: crate::Connection

mod blocking;
mod context;
mod record;
mod sender;
mod settings;
mod topic_name;
mod topics;

pub use blocking::BlockingSender;
pub use context::Context;
pub(crate) use record::raw_headers;
pub use sender::{Report, Sender};
pub use settings::Settings;
pub use topic_name::check_topic;
