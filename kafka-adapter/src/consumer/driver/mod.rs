//! The thread that makes every call to rdkafka. It decides nothing.

mod disk;
mod fetching;
mod hooks;
mod letters;
mod member;
mod stand_in;

use std::collections::HashMap;
use std::ffi::CString;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tourbillon::Scheduler;

pub(super) use hooks::Hooks;

use super::Event;
use super::machine::{Action, Fetch, Leftovers, Partition, Watermarks};
use super::shared::Shared;
use crate::client::Settings;
use crate::{Error, Result};
use disk::Disk;
use fetching::{Concern, absolute};
use letters::Letters;
use member::{Change, Member};
use stand_in::StandIn;

const SURVEY_EVERY: Duration = Duration::from_millis(100);

/// For the two calls that block. A seek waits only for librdkafka's own thread.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

struct Driver {
    shared: Arc<Shared>,
    /// By route.
    topics: Vec<CString>,
    disks: Vec<Option<Disk>>,
    settings: Settings,
    member: Member,
    stand_in: StandIn,
    letters: Option<Letters>,
    hooks: Hooks,
    /// Whether the machine has been asked about the oldest rebalance.
    is_revoking: bool,
    errors_reported: HashMap<Concern, Instant>,
}

/// Frees whoever waits for the driver, even if it panics.
struct Exit(Arc<Shared>);

pub(super) fn start(
    shared: &Arc<Shared>,
    consuming: &Settings,
    producing: Option<&Settings>,
    schedulers: Vec<Option<Scheduler>>,
    hooks: Hooks,
) -> Result<()> {
    let topics: Vec<&str> = shared
        .rules
        .routes
        .iter()
        .map(|route| &*route.topic)
        .collect();
    let letters = producing
        .map(|settings| Letters::new(settings, shared))
        .transpose()?;
    let member = Member::join(consuming, &topics, shared.driver_alarm.clone())?;
    let disks = schedulers
        .into_iter()
        .enumerate()
        .map(|(route, scheduler)| {
            scheduler
                .map(|scheduler| Disk::start(route, scheduler, shared))
                .transpose()
        });
    let c_name = |topic: &&str| CString::new(*topic).expect("a topic's name has no NUL");
    let driver = Driver {
        shared: Arc::clone(shared),
        topics: topics.iter().map(c_name).collect(),
        disks: disks.collect::<Result<_>>()?,
        settings: consuming.clone(),
        member,
        stand_in: StandIn::Needless,
        letters,
        hooks,
        is_revoking: false,
        errors_reported: HashMap::new(),
    };
    let exit = Exit(Arc::clone(shared));
    let thread = thread::Builder::new().name("tourbillon-consumer".into());
    let spawned = thread.spawn(move || {
        driver.run();
        drop(exit);
    });
    spawned.map(drop).map_err(Error::Thread)
}

impl Driver {
    fn run(mut self) {
        let mut fetch = Fetch::default();
        let mut next_survey = Instant::now();
        let leftovers = loop {
            self.drain(&mut fetch);
            self.collect_notices();
            let wait = match self.carry_out_actions() {
                ControlFlow::Continue(wait) => wait,
                ControlFlow::Break(leftovers) => break leftovers,
            };
            self.call_stand_in_if_due();
            if !self.clients().all(Member::is_drained) || self.has_new_rebalance() {
                continue;
            }
            match next_survey.checked_duration_since(Instant::now()) {
                Some(idle) => drop(self.shared.driver_alarm.wait(wait.min(idle))),
                None => {
                    self.survey();
                    next_survey = Instant::now() + SURVEY_EVERY;
                }
            }
        };
        self.disks.drain(..).flatten().for_each(Disk::finish);
        self.shared.note_closed(leftovers);
    }

    fn collect_notices(&mut self) {
        if let Some(letters) = &mut self.letters {
            letters.collect_reports(&self.shared);
        }
        let committed = self.member.notices().committed.lock().take();
        if let Some(result) = committed {
            self.answer_commit(result);
        }
        let oldest = self
            .has_new_rebalance()
            .then(|| self.member.notices().rebalances.lock()[0].clone());
        match oldest {
            Some(rebalance) if rebalance.change == Change::Assign => {
                self.assign(rebalance.partitions);
            }
            Some(rebalance) => {
                let partitions = self
                    .offsets(&rebalance.partitions)
                    .map(|(partition, _)| partition)
                    .collect();
                let lost = rebalance.change == Change::Lose;
                (self.is_revoking, self.stand_in) = (true, StandIn::soon());
                self.shared
                    .with(|machine, now| machine.handle_revoked(partitions, lost, now));
            }
            None => {}
        }
    }

    fn has_new_rebalance(&self) -> bool {
        !self.is_revoking && !self.member.notices().rebalances.lock().is_empty()
    }

    /// librdkafka does not say where it starts, and without that an expiry would go unnoticed.
    fn assign(&mut self, partitions: TopicPartitionList) {
        if partitions.count() > 0 && !self.shared.with(|machine, _| machine.is_shutting_down()) {
            let timeout = CALL_TIMEOUT
                .min(self.shared.rules.shutdown_timeout / 2)
                .max(SURVEY_EVERY);
            let committed = match self.member.client.committed_offsets(partitions, timeout) {
                Ok(committed) => committed,
                Err(error) => {
                    // The rebalance stays unanswered, so this is tried again.
                    self.report_trouble("read the group's offsets", error);
                    return thread::sleep(SURVEY_EVERY);
                }
            };
            for (partition, offset) in self.offsets(&committed) {
                self.shared
                    .with(|machine, now| machine.handle_assigned(partition, offset, now));
            }
        }
        self.check("accept partitions", self.member.answer_rebalance());
    }

    /// Continues with how long the machine can wait, or breaks when it has closed.
    fn carry_out_actions(&mut self) -> ControlFlow<Leftovers, Duration> {
        loop {
            match self.shared.next_action(SURVEY_EVERY) {
                Ok(action) => self.carry_out(action)?,
                Err(wait) => return ControlFlow::Continue(wait),
            }
        }
    }

    fn carry_out(&mut self, action: Action) -> ControlFlow<Leftovers> {
        match action {
            Action::Pause(partition) => {
                let list = self.list([(partition, 0)]);
                for member in self.clients() {
                    self.check("pause a partition", member.client.pause(&list));
                }
            }
            Action::Resume(partition, offset) => {
                let list = self.list([(partition, offset)]);
                for member in self.clients() {
                    self.check("resume a partition", member.client.resume(&list));
                }
                // Only to wake the fetcher, which would otherwise go on within a second.
                let _ = self.fetcher().client.seek_partitions(list, CALL_TIMEOUT);
            }
            Action::Commit(offsets) => {
                if let refused @ Err(_) = self.member.start_commit(&self.list(offsets)) {
                    self.answer_commit(refused);
                }
            }
            Action::DeadLetter {
                ticket,
                topic,
                message,
            } => {
                let letters = self.letters.as_mut().expect("a route has dead letters");
                letters.send(ticket, &topic, &message, &self.shared);
            }
            Action::Disk(route, chore) => self.disks[route]
                .as_ref()
                .expect("the route parks")
                .send(chore),
            Action::RevokeHook(progress) => self.hooks.revoked(&progress),
            Action::ShutdownHook(progress) => self.hooks.shut_down(&progress),
            Action::Release(_) => {
                self.is_revoking = false;
                self.dismiss_stand_in();
                self.check("give up partitions", self.member.answer_rebalance());
            }
            Action::Report(event) => self.hooks.report(&event),
            Action::Close(leftovers) => return ControlFlow::Break(leftovers),
        }
        ControlFlow::Continue(())
    }

    fn answer_commit(&self, result: KafkaResult<()>) {
        let result = result.map_err(|error| error.to_string());
        self.shared
            .with(|machine, now| machine.handle_committed(result, now));
    }

    fn report_trouble(&self, action: &str, cause: impl ToString) {
        let event = Event::trouble(action, cause);
        self.shared.with(|machine, _| machine.report(event));
    }

    /// These calls are local, so a failure means that the client is broken.
    fn check(&self, action: &'static str, result: KafkaResult<()>) {
        if let Err(cause) = result {
            self.shared.fail(action, cause);
        }
    }

    fn partition(&self, topic: &str, index: i32) -> Option<Partition> {
        let route = self.shared.route_of(topic)?;
        Some(Partition { route, index })
    }

    fn watermarks(&self, partition: Partition) -> Watermarks {
        self.fetcher()
            .watermarks(&self.topics[partition.route], partition.index)
    }

    fn offsets(&self, list: &TopicPartitionList) -> impl Iterator<Item = (Partition, Option<i64>)> {
        list.elements().into_iter().filter_map(|element| {
            let partition = self.partition(element.topic(), element.partition())?;
            Some((partition, absolute(element.offset())))
        })
    }

    fn list(&self, offsets: impl IntoIterator<Item = (Partition, i64)>) -> TopicPartitionList {
        let offsets = offsets.into_iter();
        self.list_of(offsets.map(|(partition, offset)| (partition, Offset::Offset(offset))))
    }

    fn list_of(&self, offsets: impl Iterator<Item = (Partition, Offset)>) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (Partition { route, index }, offset) in offsets {
            let mut element = list.add_partition(&self.shared.rules.routes[route].topic, index);
            element
                .set_offset(offset)
                .expect("a record's offset is not negative");
        }
        list
    }
}

impl Drop for Exit {
    fn drop(&mut self) {
        self.0.shut_down();
        self.0.note_left();
    }
}
