//! Connects the [`Machine`](super::machine::Machine) to Kafka, the disk and the clock.

mod admin;
mod checks;
mod convoy;
mod crew;
mod data_dir;
mod event_loop;
mod events;
mod flight;
mod member;
mod native;
mod reader;
mod settings;
mod surveyor;
mod topics;
mod transactor;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::{Offset, TopicPartitionList};
use tourbillon::Alarm;

pub(super) use settings::reader_settings;

use self::data_dir::DataDir;
use self::event_loop::EventLoop;
use self::settings::Clients;
use super::{Config, Status};
use crate::Result;

/// One instance of the relay.
#[derive(Debug)]
pub struct Relay {
    config: Config,
    clients: Clients,
    data_dir: DataDir,
    handle: Handle,
}

/// Watches and stops a [`Relay`] from any thread.
#[derive(Clone, Debug)]
pub struct Handle(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    alarm: Alarm,
    is_stopping: AtomicBool,
    status: Mutex<Status>,
}

impl Relay {
    /// Checks the settings and locks the data directory. It does not connect yet.
    ///
    /// # Errors
    /// If a setting is invalid or would break a guarantee, or the directory cannot be used.
    pub fn new(config: Config) -> Result<Self> {
        config.check()?;
        Ok(Self {
            clients: Clients::new(&config)?,
            data_dir: DataDir::lock(&config.data_dir)?,
            config,
            handle: Handle(Arc::new(Shared {
                alarm: Alarm::new(),
                is_stopping: AtomicBool::new(false),
                status: Mutex::default(),
            })),
        })
    }

    /// A handle that stays valid while the relay runs, and after.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Creates and checks the topics, joins the group, and relays until it is
    /// [stopped](Handle::stop). Outages are waited out, also at the start.
    ///
    /// # Errors
    /// If a topic's settings or a missing permission would break a guarantee, the state topic is
    /// in a newer format, or the disk fails or is full. No record is lost by that.
    pub fn run(self) -> Result<()> {
        EventLoop::new(self)?.run()
    }
}

impl Handle {
    /// Has the relay finish what is in flight and leave its group. This returns at once, and
    /// [`Relay::run`] within five seconds.
    pub fn stop(&self) {
        self.0.is_stopping.store(true, Ordering::Relaxed);
        self.0.alarm.ring();
    }

    /// The latest figures.
    pub fn status(&self) -> Status {
        self.0.status.lock().clone()
    }
}

pub(super) fn offset_list(
    topic: &str,
    offsets: impl IntoIterator<Item = (i32, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // It fails only for a negative offset, and leaves the partition without one.
        let _ = list.add_partition(topic, partition).set_offset(offset);
    }
    list
}
