//! The slow questions: whether the topics are fit, and what a partition holds.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use tracing::{debug, error, warn};

use super::crew::Kit;
use super::events::{Event, Postbox, next_orders};
use super::member::MemberClient;
use super::native::is_drained;
use super::offset_list;
use super::topics::{Layout, Topics, Trouble};
use crate::client::Context;
use crate::relay::Config;
use crate::relay::format::TopicId;
use crate::relay::machine::{Extent, Survey, Tenure};
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
const WATCH: Duration = Duration::from_secs(3);
const COMPLAIN: Duration = Duration::from_secs(10);

pub(super) enum Question {
    Survey(Tenure),
    /// An end that was not found at the first try.
    InputEnd(Tenure),
    /// The partition has been let go.
    Withdraw(i32),
}

pub(super) struct Surveyor<'a> {
    pub topics: Topics<'a>,
    pub kit: &'a Kit,
    pub postbox: &'a Postbox,
    pub complained_at: Option<Instant>,
}

impl Surveyor<'_> {
    pub fn serve(&mut self, orders: &Receiver<Question>) -> Result<()> {
        let mut ids = loop {
            self.topics.admin.serve();
            match self.prepare() {
                Ok(layout) => break ids_of(&layout),
                Err(Trouble::Fault(error)) => return Err(error),
                Err(outage) => self.complain(&outage),
            }
            if next_orders(orders, RETRY).is_none() {
                return Ok(());
            }
        };
        self.postbox.post(Event::Outage(None));
        self.postbox.post(Event::Prepared);
        // Their connections come up while the group is being joined.
        self.kit.introduce_topics();
        let mut open = BTreeMap::new();
        while let Some(orders) = next_orders(orders, if open.is_empty() { WATCH } else { RETRY }) {
            for order in orders {
                match order {
                    Question::Survey(tenure) | Question::InputEnd(tenure) => {
                        open.insert(tenure.partition, order)
                    }
                    Question::Withdraw(partition) => open.remove(&partition),
                };
            }
            self.topics.admin.serve();
            match self.watch() {
                Ok(layout) if ids_of(&layout) != ids => {
                    warn!("the input or the state topic was recreated");
                    ids = ids_of(&layout);
                    self.postbox.post(Event::Recreated);
                }
                Ok(layout) => self.answer(&mut open, &layout),
                Err(trouble) => self.complain(&trouble),
            }
        }
        Ok(())
    }

    fn prepare(&self) -> Result<Layout, Trouble> {
        let layout = self.topics.look()?;
        self.topics.verify(&layout)?;
        self.check_group(&layout)?;
        self.topics.grow(&layout)?;
        self.topics
            .advise(&layout, self.kit.clients.batch_bytes())?;
        Ok(layout)
    }

    /// Once it runs, the relay does what it still can, and says what is wrong.
    fn watch(&mut self) -> Result<Layout, Trouble> {
        let layout = self.topics.look()?;
        let verified = self.topics.verify(&layout).map_err(Trouble::Fault);
        self.postbox.post(Event::Outage(None));
        match self.topics.grow(&layout).and(verified) {
            Ok(()) => self.postbox.post(Event::Fault(None)),
            Err(trouble) => self.complain(&trouble),
        }
        Ok(layout)
    }

    fn answer(&self, open: &mut BTreeMap<i32, Question>, layout: &Layout) {
        let config = self.topics.config;
        if !open.is_empty() {
            self.kit.introduce_topics();
        }
        open.retain(|partition, question| {
            let answer = match *question {
                Question::Survey(tenure) => {
                    let survey = self.survey(tenure.partition, layout);
                    survey.map(|survey| Event::Survey(tenure, survey))
                }
                Question::InputEnd(tenure) => {
                    let ends = self
                        .kit
                        .member
                        .fetch_watermarks(&config.topic, *partition, TIMEOUT);
                    ends.map(|(_, end)| Event::InputEnd(tenure, end))
                        .map_err(Trouble::from)
                }
                Question::Withdraw(_) => return false,
            };
            if let Err(Trouble::Outage(code)) = &answer {
                debug!(partition, %code, "no answer yet");
            }
            answer.map(|event| self.postbox.post(event)).is_err()
        });
    }

    fn survey(&self, partition: i32, layout: &Layout) -> Result<Survey, Trouble> {
        if !layout.state_takes_writes(partition) {
            return Err(Code::LeaderNotAvailable.into());
        }
        let config = self.topics.config;
        // The member reads committed data only, so this waits for any open transaction.
        let committed = committed(&self.kit.member, &config.topic, partition..partition + 1)?;
        // Before the input's, so that no progress record in it lies past the input's end.
        let state = self.extent(&config.state_topic, layout.state.id, partition)?;
        Ok(Survey {
            committed: committed.first().copied(),
            input: self.extent(&config.topic, layout.input.id, partition)?,
            state,
            tombstone_life_us: layout.tombstone_life_ms().saturating_mul(1000),
            max_state_bytes: layout.max_state_bytes(),
        })
    }

    fn extent(&self, topic: &str, topic_id: TopicId, partition: i32) -> KafkaResult<Extent> {
        let client = &self.topics.admin.client;
        let (start, end) = client.fetch_watermarks(topic, partition, TIMEOUT)?;
        Ok(Extent {
            topic_id,
            start,
            end,
        })
    }

    /// kafka-timebridge ignores the flag that names its group. Whoever carries that flag over
    /// would start in an empty group, and deliver the whole input again.
    fn check_group(&self, layout: &Layout) -> Result<(), Trouble> {
        let (config, old_group) = (self.topics.config, Config::DEFAULT_GROUP_ID);
        let partitions = 0..layout.input.partitions.len() as i32;
        let was_denied = &self.kit.member.context().state.was_denied;
        match committed(&self.kit.member, &config.topic, partitions.clone()) {
            Err(cause) if is_denial(&cause) || was_denied.load(Ordering::Relaxed) => {
                let (operation, resource) = ("Read", format!("the group {:?}", config.group_id));
                return Err(Error::Permission {
                    operation,
                    resource,
                }
                .into());
            }
            Ok(offsets) if offsets.is_empty() && config.group_id != old_group => {}
            // An answer that is late most likely waits for a transaction, so the group is in use.
            Err(cause) if self.has_state(layout)? => {
                debug!(%cause, "cannot read the group's offsets");
                return Ok(());
            }
            offsets => return Ok(offsets.map(drop)?),
        }
        if self.has_state(layout)? {
            return Ok(());
        }
        if !self.has_offsets(old_group, partitions)? {
            return Ok(());
        }
        let reason = format!(
            "group {:?} has never read {:?}, but group {old_group:?} has, so the input would be delivered again. \
             kafka-timebridge ignores --kafka-group-id and joins {old_group:?}: use that group, or delete its offsets",
            config.group_id, config.topic
        );
        Err(Error::setting("group_id", reason).into())
    }

    /// Whether another group has offsets on the input. One that the relay may not see has none.
    fn has_offsets(&self, group: &str, partitions: Range<i32>) -> Result<bool, Trouble> {
        let settings = self.kit.clients.state.clone().set("group.id", group);
        let consumer: BaseConsumer<Context> = settings.create(())?;
        Context::sign_in(consumer.client())?;
        // A new client may need several timeouts to sign in and find the coordinator.
        for _ in 0..10 {
            let answer = committed(&consumer, &self.topics.config.topic, partitions.clone());
            let cause = match answer {
                Ok(offsets) => return Ok(!offsets.is_empty()),
                Err(cause) => cause,
            };
            // A refusal to name the coordinator comes only as an event.
            let events = iter::from_fn(|| {
                (!is_drained(&consumer)).then(|| consumer.poll(Duration::ZERO)?.err())
            });
            if events
                .flatten()
                .chain([cause])
                .any(|cause| is_denial(&cause))
            {
                return Ok(false);
            }
        }
        Err(Code::OperationTimedOut.into())
    }

    fn has_state(&self, layout: &Layout) -> KafkaResult<bool> {
        let topic = &self.topics.config.state_topic;
        for partition in 0..layout.state.partitions.len() as i32 {
            if self.extent(topic, layout.state.id, partition)?.end > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn complain(&mut self, trouble: &Trouble) {
        // A topic that was created a moment ago is not yet known to every broker.
        let is_new = matches!(
            trouble,
            Trouble::Outage(Code::UnknownTopicOrPartition | Code::NotLeaderForPartition)
        );
        if is_new {
            return;
        }
        let is_due = self.complained_at.is_none_or(|at| at.elapsed() >= COMPLAIN);
        if is_due {
            self.complained_at = Some(Instant::now());
        }
        self.postbox.post(match trouble {
            Trouble::Fault(error) => {
                if is_due {
                    error!("{error}");
                }
                Event::Fault(Some(error.to_string()))
            }
            Trouble::Outage(code) => {
                let cause = self.topics.admin.explain(*code);
                if is_due {
                    warn!(cause, "waiting for Kafka");
                }
                Event::Outage(Some(cause))
            }
        });
    }
}

/// Looks up the ends of input partitions as fast as it can, since due records wait for them.
/// Those that fail go to the surveyor, so that one partition with no leader holds up no other.
pub(super) fn find_input_ends(
    member: &MemberClient,
    topic: &str,
    orders: &Receiver<Tenure>,
    surveyor: &Sender<Question>,
    postbox: &Postbox,
) {
    while let Ok(first) = orders.recv() {
        let asked = [first].into_iter().chain(orders.try_iter());
        let asked: BTreeMap<_, _> = asked.map(|tenure| (tenure.partition, tenure)).collect();
        let list = offset_list(topic, asked.keys().map(|&number| (number, Offset::End)));
        let found = member.offsets_for_times(list, TIMEOUT).unwrap_or_default();
        for (number, tenure) in asked {
            let at = found.find_partition(topic, number);
            match at.filter(|at| at.error().is_ok()).map(|at| at.offset()) {
                Some(Offset::Offset(end)) => postbox.post(Event::InputEnd(tenure, end)),
                _ => drop(surveyor.send(Question::InputEnd(tenure))),
            }
        }
    }
}

/// The offsets that the consumer's group has, among these partitions.
fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &str,
    partitions: Range<i32>,
) -> KafkaResult<Vec<i64>> {
    let list = offset_list(topic, partitions.map(|number| (number, Offset::Invalid)));
    let found = consumer.committed_offsets(list, TIMEOUT)?;
    let mut offsets = Vec::new();
    for at in found.elements() {
        at.error()?;
        if let Offset::Offset(offset) = at.offset() {
            offsets.push(offset);
        }
    }
    Ok(offsets)
}

fn is_denial(cause: &KafkaError) -> bool {
    cause.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed)
}

fn ids_of(layout: &Layout) -> (TopicId, TopicId) {
    (layout.input.id, layout.state.id)
}
