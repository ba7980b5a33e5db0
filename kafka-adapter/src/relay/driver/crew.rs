//! The helper threads. Each waits on the disk or on the broker, so that the main one never does.
//! Their number does not depend on the number of partitions.

use std::sync::Arc;

use rdkafka::consumer::Consumer;

use super::admin::{Admin, introduce};
use super::checks;
use super::data_dir::{CacheOrder, DataDir};
use super::events::{Postbox, Worker};
use super::member::MemberClient;
use super::reader::ReaderClient;
use super::settings::Clients;
use super::surveyor::{Question, Surveyor, find_input_ends};
use super::topics::Topics;
use super::writer::Outlet;
use crate::Result;
use crate::relay::Config;
use crate::relay::machine::Tenure;

pub(super) struct Crew {
    pub caches: Worker<CacheOrder>,
    pub surveys: Worker<Question>,
    pub input_ends: Worker<Tenure>,
    pub checks: Worker<Arc<str>>,
}

/// What the threads share.
pub(super) struct Kit {
    pub config: Config,
    pub clients: Clients,
    pub admin: Admin,
    pub member: Arc<MemberClient>,
    pub input: Arc<ReaderClient>,
    pub state: Arc<ReaderClient>,
    pub outlet: Arc<Outlet>,
}

impl Kit {
    /// Has the clients look the relay's topics up, before a take-over uses them.
    pub fn introduce_topics(&self) {
        let config = &self.config;
        self.outlet.introduce(&config.state_topic);
        introduce(self.state.client(), &config.state_topic);
        introduce(self.input.client(), &config.topic);
    }

    pub fn topics(&self) -> Topics<'_> {
        Topics {
            admin: &self.admin,
            config: &self.config,
        }
    }
}

impl Crew {
    pub fn start(kit: Kit, data_dir: DataDir, postbox: &Postbox) -> Result<Self> {
        let shared = Arc::new(kit);
        let caches = Worker::spawn("caches", postbox, |orders, postbox| {
            data_dir.serve(orders, postbox)
        })?;
        let kit = shared.clone();
        let surveys = Worker::spawn("surveys", postbox, move |orders, postbox| {
            let mut surveyor = Surveyor {
                topics: kit.topics(),
                kit: &kit,
                postbox,
                complained_at: None,
            };
            surveyor.serve(orders)
        })?;
        let (kit, surveyor) = (shared.clone(), surveys.orders.clone());
        let input_ends = Worker::spawn("input-ends", postbox, move |orders, postbox| {
            find_input_ends(&kit.member, &kit.config.topic, orders, &surveyor, postbox);
            Ok(())
        })?;
        let checks = Worker::spawn("checks", postbox, move |orders, postbox| {
            checks::serve(shared.topics(), &shared.outlet, orders, postbox);
            Ok(())
        })?;
        Ok(Self {
            caches,
            surveys,
            input_ends,
            checks,
        })
    }

    /// Whether a thread has died.
    pub fn is_short(&self) -> bool {
        self.caches.has_ended()
            || self.surveys.has_ended()
            || self.input_ends.has_ended()
            || self.checks.has_ended()
    }

    /// Waits for the threads to end.
    pub fn dismiss(self) {
        let threads = [
            self.caches.dismiss(),
            self.surveys.dismiss(),
            self.input_ends.dismiss(),
            self.checks.dismiss(),
        ];
        for thread in threads {
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}
