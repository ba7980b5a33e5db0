//! Everything around the product: time, hosts with their clocks and disks, and Kafka.
//!
//! There is no event queue. At each instant every part is stepped, and says through
//! [`World::reached`] what it waits for. Time then jumps to the earliest of those. What repeats
//! with no effect, such as a heartbeat or an empty fetch, is worked out only when it matters, so an
//! idle week costs nothing.

pub mod client;
mod clock;
mod disk;
pub mod kafka;
mod time;

use fastrand::Rng;

pub use clock::{Clock, EPOCH_US, Sleep};
pub use disk::{Disk, Flip};
pub use time::{MS, NEVER, SECOND, Time, micros, next_beat};

use crate::checks::Audit;
use crate::settings::Settings;
use kafka::Cluster;

/// What all hosts share.
pub struct World {
    pub settings: Settings,
    /// The settings and the workload, in words.
    pub inputs: String,
    pub time: Time,
    pub random: Rng,
    pub kafka: Cluster,
    pub audit: Audit,
    pub timeline: Vec<(u64, String)>,
}

/// A machine that runs one process at a time.
pub struct Host {
    pub index: usize,
    pub clock: Clock,
    pub disk: Disk,
    /// When its process was asked to stop, if it was.
    pub stopping_since_us: Option<u64>,
    pub down_until_us: u64,
    pub frozen_until_us: u64,
    pub cut_off_until_us: u64,
    pub full_until_us: u64,
    /// How often its Kafka producer has met a fatal error.
    pub fatal_errors: u32,
}

impl World {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            inputs: String::new(),
            time: Time::default(),
            random: Rng::with_seed(settings.seed),
            kafka: Cluster::new(settings),
            audit: Audit::new(settings.records() as usize),
            timeline: Vec::new(),
        }
    }

    pub fn now_us(&self) -> u64 {
        self.time.now_us()
    }

    /// Whether that time has come. If not, the world will stop at it.
    pub fn reached(&mut self, at_us: u64) -> bool {
        self.time.reached(at_us)
    }

    /// What a host's system clock shows.
    pub fn clock_us(&self, host: &Host) -> u64 {
        host.clock.read_us(self.now_us())
    }

    /// What a perfect clock shows.
    pub fn true_clock_us(&self) -> u64 {
        EPOCH_US + self.now_us()
    }

    /// Whether a host can talk to the broker.
    pub fn is_online(&mut self, host: &Host) -> bool {
        self.reached(self.kafka.down_until_us.max(host.cut_off_until_us))
    }

    /// When a packet that is sent now arrives.
    pub fn arrival_us(&mut self) -> u64 {
        self.now_us() + self.about(self.settings.network_us)
    }

    /// Whether the answer to a write that the broker has just carried out goes missing.
    pub fn loses_ack(&mut self) -> bool {
        self.now_us() < self.kafka.lossy_until_us && self.random.bool()
    }

    /// From half of `mean` to one and a half times it.
    pub fn about(&mut self, mean: u64) -> u64 {
        mean / 2 + self.random.u64(..=mean)
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.random.u32(..times) == 0
    }

    pub fn note(&mut self, text: String) {
        self.timeline.push((self.now_us(), text));
    }
}

impl Host {
    pub fn new(index: usize, world: &mut World) -> Self {
        Self {
            index,
            clock: Clock::new(world),
            disk: Disk::new(world.random.u64(..)),
            stopping_since_us: None,
            down_until_us: 0,
            frozen_until_us: 0,
            cut_off_until_us: 0,
            full_until_us: 0,
            fatal_errors: 0,
        }
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "member {}", self.index + 1)
    }
}
