//! The relay's own three topics: creates what is missing, and checks what exists.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tracing::{info, warn};

use super::admin::{Admin, Answer, Description, Replicas, TopicSettings};
use crate::Error;
use crate::relay::Config;
use crate::relay::MAX_RECORD_BYTES;
use crate::relay::format::check_owner;
use crate::relay::pending::read_owner;

/// A restore that takes longer than tombstones last would bring delivered records back.
const LEAST_TOMBSTONE_LIFE_MS: u64 = 3_600_000;

/// Kafka's default, for a broker that cannot be asked.
const USUAL_TOMBSTONE_LIFE_MS: u64 = 86_400_000;

/// More than a state record adds to the input record that it holds.
const STATE_OVERHEAD_BYTES: usize = 4096;

/// Why the topics cannot be used.
pub(super) enum Trouble {
    /// It may pass by itself.
    Outage(Code),
    /// A person has to act.
    Fault(Error),
}

impl From<Code> for Trouble {
    fn from(code: Code) -> Self {
        Self::Outage(code)
    }
}

impl From<KafkaError> for Trouble {
    fn from(cause: KafkaError) -> Self {
        Self::Outage(cause.rdkafka_error_code().unwrap_or(Code::Unknown))
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

/// The three topics as they are now.
pub(super) struct Layout {
    pub input: Description,
    pub state: Description,
    errors: Description,
    /// Empty on a mock broker.
    state_settings: TopicSettings,
}

impl Layout {
    pub fn tombstone_life_ms(&self) -> u64 {
        number(&self.state_settings, "delete.retention.ms").unwrap_or(USUAL_TOMBSTONE_LIFE_MS)
    }

    pub fn max_state_bytes(&self) -> usize {
        let limit = number(&self.state_settings, "max.message.bytes");
        limit.unwrap_or(usize::MAX).min(MAX_RECORD_BYTES)
    }

    pub fn state_takes_writes(&self, partition: i32) -> bool {
        let replicas = self.state.partitions.get(partition as usize);
        replicas.is_some_and(|replicas| takes_writes(replicas, &self.state_settings))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Topics<'a> {
    pub admin: &'a Admin,
    pub config: &'a Config,
}

impl Topics<'_> {
    /// Describes the topics, after creating those that are missing.
    pub fn look(self) -> Result<Layout, Trouble> {
        let config = self.config;
        let mut found = self.describe()?;
        if found.iter().any(Option::is_none) {
            self.create_missing(&found)?;
            found = self.describe()?;
        }
        let [Some(input), Some(state), Some(errors)] = found else {
            return Err(Code::UnknownTopicOrPartition.into());
        };
        let state_settings = match self.settings(&config.state_topic) {
            Err(Code::TopicAuthorizationFailed) => {
                return Err(denied("DescribeConfigs", &config.state_topic).into());
            }
            settings => settings?,
        };
        Ok(Layout {
            input,
            state,
            errors,
            state_settings,
        })
    }

    /// Gives the state topic a partition for each of the input's.
    pub fn grow(self, layout: &Layout) -> Result<(), Trouble> {
        let (topic, wanted) = (&self.config.state_topic, layout.input.partitions.len());
        if layout.state.partitions.len() >= wanted {
            return Ok(());
        }
        // Partitions cannot be taken away again, so it must not be another input's.
        match read_owner(&self.config.client, topic, Duration::from_secs(5)) {
            Ok(Some(owner)) => check_owner(topic, &owner, &self.config.topic)?,
            Ok(None) => {}
            Err(Error::Kafka { cause, .. }) => return Err(cause.into()),
            Err(error) => return Err(error.into()),
        }
        info!(topic, partitions = wanted, "adding partitions");
        match self.admin.grow(topic, wanted) {
            // Another instance was first.
            Ok(()) | Err(Code::InvalidPartitions) => Ok(()),
            Err(Code::TopicAuthorizationFailed) => {
                let problem = format!(
                    "it needs {wanted} partitions, like the input; add them, or give the relay Alter permission on it"
                );
                Err(unfit(topic, problem).into())
            }
            Err(code) => Err(code.into()),
        }
    }

    /// Refuses permissions and settings under which records would be lost or repeated.
    pub fn verify(self, layout: &Layout) -> Result<(), Error> {
        let config = self.config;
        let needs = [
            (layout.input.may_read, "Read", &config.topic),
            (layout.state.may_read, "Read", &config.state_topic),
            (layout.state.may_write, "Write", &config.state_topic),
            (layout.errors.may_write, "Write", &config.error_topic),
        ];
        if let Some((_, operation, topic)) = needs.iter().find(|(may, ..)| !may) {
            return Err(denied(operation, topic));
        }
        let (inputs, states) = (layout.input.partitions.len(), layout.state.partitions.len());
        let policy = layout.state_settings.get("cleanup.policy");
        let life_ms = layout.tombstone_life_ms();
        let problem = if let Some(policy) = policy.filter(|policy| policy.trim() != "compact") {
            format!(
                "its cleanup.policy is {policy:?}, so pending records would expire; set it to compact"
            )
        } else if life_ms < LEAST_TOMBSTONE_LIFE_MS {
            format!(
                "its delete.retention.ms is {life_ms}, so a restore could miss tombstones; set it to {LEAST_TOMBSTONE_LIFE_MS} or more"
            )
        } else if states > inputs {
            format!(
                "it has {states} partitions and the input has {inputs}, so what is pending on the others is stranded; add partitions to the input"
            )
        } else {
            return Ok(());
        };
        Err(unfit(&config.state_topic, problem))
    }

    /// Checks what needs the settings of the input and error topics, if the relay may read them.
    pub fn advise(self, layout: &Layout, batch_bytes: usize) -> Result<(), Error> {
        let config = self.config;
        let input = self.settings(&config.topic).unwrap_or_default();
        let errors = self.settings(&config.error_topic).unwrap_or_default();
        if is_compacted(&errors) {
            let problem = "its cleanup.policy compacts, so it refuses records with no key and drops others; set it to delete";
            return Err(unfit(&config.error_topic, problem.into()));
        }
        let input_bytes = number(&input, "max.message.bytes").unwrap_or(1 << 20);
        let needed_bytes = MAX_RECORD_BYTES.min(input_bytes + STATE_OVERHEAD_BYTES);
        let state_bytes = layout.max_state_bytes();
        if state_bytes < needed_bytes {
            let problem = format!(
                "its max.message.bytes is {state_bytes}, too little for the largest input record; set it to {MAX_RECORD_BYTES}, or {needed_bytes} at least"
            );
            return Err(unfit(&config.state_topic, problem));
        }
        if state_bytes < MAX_RECORD_BYTES.min(batch_bytes) {
            let problem = format!(
                "its max.message.bytes is {state_bytes}, and applies to batches of {batch_bytes}; raise it, or lower -X batch.size"
            );
            return Err(unfit(&config.state_topic, problem));
        }
        if number(&errors, "max.message.bytes").is_some_and(|bytes: usize| bytes < needed_bytes) {
            warn!(
                topic = config.error_topic,
                "the largest records will arrive here without their contents; set max.message.bytes to {MAX_RECORD_BYTES}"
            );
        }
        if is_compacted(&input) {
            warn!(
                topic = config.topic,
                "compaction may remove input before it is read; set cleanup.policy to delete"
            );
        }
        if !layout.input.may_write {
            warn!(
                topic = config.topic,
                "without Write permission, a cancel that matches nothing on its partition goes to the error topic"
            );
        }
        Ok(())
    }

    /// A mock broker has no controller, which `DescribeTopics` would wait for.
    pub fn descriptions(self, names: &[&str]) -> Answer<BTreeMap<String, Answer<Description>>> {
        let glance = |&name: &&str| (name.to_owned(), self.admin.glance(name));
        match self.config.create_topic {
            Some(_) => Ok(names.iter().map(glance).collect()),
            None => self.admin.describe(names),
        }
    }

    /// A mock broker has none.
    pub fn settings(self, topic: &str) -> Answer<TopicSettings> {
        match self.config.create_topic {
            Some(_) => Ok(TopicSettings::new()),
            None => self.admin.settings(topic),
        }
    }

    fn names(&self) -> [&str; 3] {
        let config = self.config;
        [&config.topic, &config.state_topic, &config.error_topic].map(String::as_str)
    }

    /// `None` for a topic that does not exist.
    fn describe(self) -> Result<[Option<Description>; 3], Trouble> {
        let mut answers = self.descriptions(&self.names())?;
        let [input, state, errors] = self.names().map(|name| match answers.remove(name) {
            Some(Ok(description)) => Ok(Some(description)),
            Some(Err(Code::UnknownTopicOrPartition)) => Ok(None),
            Some(Err(Code::TopicAuthorizationFailed)) => {
                Err(Trouble::Fault(denied("Describe", name)))
            }
            Some(Err(code)) => Err(code.into()),
            None => Err(Code::BadMessage.into()),
        });
        Ok([input?, state?, errors?])
    }

    fn create_missing(self, found: &[Option<Description>; 3]) -> Result<(), Trouble> {
        let [input, state, _] = found;
        let existing = input.as_ref().or(state.as_ref());
        let partitions = existing.map_or(self.config.partitions.get().into(), |topic| {
            topic.partitions.len() as i32
        });
        let roomy = ("max.message.bytes", MAX_RECORD_BYTES.to_string());
        let state_settings = vec![
            ("cleanup.policy", "compact".into()),
            ("delete.retention.ms", USUAL_TOMBSTONE_LIFE_MS.to_string()),
            // The newest segment is never compacted, and a restore has to read all of it.
            ("segment.bytes", (128 << 20).to_string()),
            roomy.clone(),
        ];
        let deletes = ("cleanup.policy", "delete".to_string());
        let wanted = [
            (partitions, vec![deletes.clone()]),
            (partitions, state_settings),
            (1, vec![deletes, roomy]),
        ];
        for ((name, found), (partitions, settings)) in self.names().iter().zip(found).zip(wanted) {
            if found.is_none() {
                self.create(name, partitions, settings)?;
            }
        }
        Ok(())
    }

    fn create(
        self,
        topic: &str,
        partitions: i32,
        mut settings: Vec<(&str, String)>,
    ) -> Result<(), Trouble> {
        if let Some(create) = &self.config.create_topic {
            create(topic, partitions);
            return Ok(());
        }
        let client = &self.admin.client;
        let metadata = client.fetch_metadata(Some(topic), Duration::from_secs(2))?;
        let replicas = metadata.brokers().len().clamp(1, 3) as i32;
        settings.push(("min.insync.replicas", (replicas - 1).max(1).to_string()));
        match self.admin.create(topic, partitions, replicas, &settings) {
            Ok(()) => info!(topic, partitions, replicas, "created a topic"),
            Err(Code::TopicAlreadyExists) => {}
            Err(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
                let problem = "it does not exist; create it, or give the relay Create permission";
                return Err(unfit(topic, problem.into()).into());
            }
            Err(
                code @ (Code::PolicyViolation
                | Code::InvalidConfig
                | Code::InvalidPartitions
                | Code::InvalidTopic),
            ) => {
                let problem = format!("the broker will not create it ({code}); create it yourself");
                return Err(unfit(topic, problem).into());
            }
            Err(code) => return Err(code.into()),
        }
        Ok(())
    }
}

pub(super) fn number<T: std::str::FromStr>(settings: &TopicSettings, name: &str) -> Option<T> {
    settings.get(name)?.parse().ok()
}

pub(super) fn is_compacted(settings: &TopicSettings) -> bool {
    let policy = settings.get("cleanup.policy");
    policy.is_some_and(|policy| policy.contains("compact"))
}

/// Kafka never asks for more replicas in sync than there are.
pub(super) fn takes_writes(replicas: &Replicas, settings: &TopicSettings) -> bool {
    let least = number(settings, "min.insync.replicas").unwrap_or(0);
    replicas.has_leader && replicas.in_sync >= least.min(replicas.all)
}

fn denied(operation: &'static str, topic: &str) -> Error {
    Error::Permission {
        operation,
        resource: format!("the topic {topic:?}"),
    }
}

fn unfit(topic: &str, problem: String) -> Error {
    Error::Topic {
        topic: topic.into(),
        problem,
    }
}
