//! For each part of the product, a workload and a stand-in for the threads that drive it.
//!
//! A rig decides nothing that the product decides. It carries calls between a state machine and the
//! world, as the product's driver does with rdkafka, and tells the audit what it sees.

mod consumer;
mod doubts;
mod pace;
mod payload;
mod producer;
mod queue;
mod relay;
mod rivals;
mod store;
mod topics;

use std::ops::ControlFlow;

use tourbillon_kafka::Result;

pub use consumer::{ConsumerRig, Handling};
pub use payload::{number_in, numbers_in};
pub use producer::ProducerRig;
pub use queue::QueueRig;
pub use relay::RelayRig;
pub use rivals::{Approach, RivalRig};

use crate::checks::Number;
use crate::settings::Settings;
use crate::world::{Host, World};

pub trait Rig {
    /// What is in a host's memory, and is gone after a crash.
    type Process;

    /// Its workload, and the settings that only it has, in words.
    fn describe(&self, settings: &Settings) -> String;

    /// The part of the workload that runs outside the hosts.
    fn feed(&mut self, _: &mut World) {}

    /// Whether the whole workload has been produced.
    fn is_fed(&self) -> bool;

    /// The longest that the workload's retries can hold records up, all together.
    fn retry_waits_us(&self, _: &Settings) -> u64 {
        0
    }

    fn start(&mut self, world: &mut World, host: &Host) -> Result<Self::Process>;

    /// Does what is due. Breaks once a shutdown is complete.
    fn step(
        &mut self,
        process: &mut Self::Process,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>>;

    /// A record has become visible in an output topic.
    fn see_published(&mut self, _: &mut World, _topic: usize, _: Number) {}

    /// Excuses what the death of this process may repeat.
    fn bury(&mut self, _: Self::Process, _: &mut World, _: &Host) {}
}
