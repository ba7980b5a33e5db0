//! Consuming in a group, with a [`Route`] per topic: delays, priorities, retries and dead letters.
//!
//! ```no_run
//! use std::time::Duration;
//! use tourbillon_kafka::{Connection, Consumer, Route};
//!
//! let consumer = Consumer::builder(&Connection::new("localhost:9092"), "billing")
//!     .route(Route::new("orders").delay(Duration::from_secs(10)).dead_letters())
//!     .route(Route::new("refunds").weight(3))
//!     .build()?;
//! consumer.run(|record| {
//!     println!("{} offset {}", record.topic(), record.offset());
//!     Ok(())
//! })?;
//! # Ok::<(), tourbillon_kafka::Error>(())
//! ```

mod batch;
pub(crate) mod builder;
pub mod dead_letter_headers;
mod driver;
mod event;
mod group;
mod handle;
mod handler_error;
mod in_hand;
#[doc(hidden)]
pub mod machine;
mod receivers;
mod record;
mod route;
mod run;
mod run_async;
mod shared;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use batch::Batch;
pub use builder::Builder;
pub use event::{Event, LetterForm, Next, Progress, Stats, TopicPartition};
pub use group::GroupProtocol;
pub use handle::Handle;
pub use handler_error::{HandlerError, HandlerResult};
pub use record::Record;
pub use route::Route;

use crate::{Connection, Error, Result};
use machine::Shape;
use shared::{Nothing, Shared};

/// A member of a consumer group. It commits only what was handled.
///
/// Take its records with [`recv`](Self::recv) or [`poll`](Self::poll), or give it a handler with
/// one of the `run` methods. A thread of its own fetches, commits and stays in the group
/// meanwhile. Dropping it [closes](Self::close) it.
pub struct Consumer {
    shared: Arc<Shared>,
}

impl Consumer {
    /// Starts setting up a member of `group`.
    pub fn builder(connection: &Connection, group: impl AsRef<str>) -> Builder {
        Builder::new(connection, group.as_ref())
    }

    /// A handle that shuts it down, changes weights and limits, and reads its counters.
    pub fn handle(&self) -> Handle {
        let shared = Arc::clone(&self.shared);
        Handle { shared }
    }

    /// Waits for records that are due. Returns `None` once a shutdown has started.
    ///
    /// ```no_run
    /// # fn example(consumer: tourbillon_kafka::Consumer) -> tourbillon_kafka::Result<()> {
    /// while let Some(batch) = consumer.recv()? {
    ///     println!("{} records", batch.records().len());
    ///     batch.ack();
    /// }
    /// consumer.close()
    /// # }
    /// ```
    ///
    /// # Errors
    /// [`Error::Kafka`] if the client cannot go on, as when the group uses another protocol. An
    /// outage is no error.
    pub fn recv(&self) -> Result<Option<Batch<'_>>> {
        match self.shared.receive(Shape::Mixed, None) {
            Ok(in_hand) => Ok(Some(Batch::new(in_hand))),
            Err(_) => self.shared.fatal_error().map(|()| None),
        }
    }

    /// Waits up to `timeout` for records that are due, and returns as soon as there are any.
    ///
    /// # Errors
    /// As [`recv`](Self::recv), and [`Error::ShutDown`] once a shutdown has started.
    pub fn poll(&self, timeout: Duration) -> Result<Option<Batch<'_>>> {
        match self
            .shared
            .receive(Shape::Mixed, Instant::now().checked_add(timeout))
        {
            Ok(in_hand) => Ok(Some(Batch::new(in_hand))),
            Err(Nothing::TimedOut) => Ok(None),
            Err(Nothing::ShuttingDown) => self.shared.fatal_error().and(Err(Error::ShutDown)),
        }
    }

    /// Runs the shutdown hook, commits what was handled and leaves the group, all within the
    /// [shutdown timeout](Builder::shutdown_timeout).
    ///
    /// # Errors
    /// [`Error::Uncommitted`] if records that were handled or in hand will come again, or
    /// [`Error::Kafka`] if the client had stopped by itself.
    pub fn close(self) -> Result<()> {
        self.shared.shut_down();
        self.shared.wait_closed()
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.shared.shut_down();
        // What is left over was reported as an event.
        let _ = self.shared.wait_closed();
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("group", &self.shared.rules.group)
            .finish_non_exhaustive()
    }
}
