//! Asks the broker whether destinations take writes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use rdkafka::error::RDKafkaErrorCode as Code;

use super::admin::{Answer, Description, TopicSettings};
use super::events::{Event, Postbox};
use super::topics::{Topics, is_compacted, number, takes_writes};
use super::writer::Outlet;
use crate::relay::machine::{Capacity, Verdict};

const TOPICS_A_REQUEST: usize = 500;

pub(super) fn serve(
    topics: Topics<'_>,
    outlet: &Outlet,
    orders: &Receiver<Arc<str>>,
    postbox: &Postbox,
) {
    while let Ok(first) = orders.recv() {
        let more = orders.try_iter().take(TOPICS_A_REQUEST - 1);
        let asked: BTreeSet<_> = more.chain([first]).collect();
        let names: Vec<_> = asked.iter().map(|name| &**name).collect();
        let mut answers = topics.descriptions(&names).unwrap_or_default();
        for name in asked {
            let answer = answers
                .remove(&*name)
                .unwrap_or(Err(Code::OperationTimedOut));
            let verdict = judge(topics, &name, answer);
            if matches!(verdict, Verdict::Open(_)) {
                outlet.introduce(&name);
            }
            postbox.post(Event::Topic(name, verdict));
        }
    }
}

fn judge(topics: Topics<'_>, name: &str, answer: Answer<Description>) -> Verdict {
    let topic = match (answer, &topics.config.create_topic) {
        (Ok(topic), _) if topic.may_write => topic,
        (Ok(_) | Err(Code::TopicAuthorizationFailed), _) => return Verdict::Forbidden,
        (Err(Code::UnknownTopicOrPartition), Some(create)) => {
            let partitions = topics.config.partitions.get().into();
            create(name, partitions);
            return Verdict::Open(capacity(partitions, &TopicSettings::new()));
        }
        (Err(Code::UnknownTopicOrPartition | Code::InvalidTopic), _) => return Verdict::Missing,
        (Err(_), _) => return Verdict::Down,
    };
    let settings = topic.may_read_settings.then(|| topics.settings(name).ok());
    let settings = settings.flatten().unwrap_or_default();
    let mut partitions = topic.partitions.iter();
    match partitions.len() > 0 && partitions.all(|replicas| takes_writes(replicas, &settings)) {
        true => Verdict::Open(capacity(topic.partitions.len() as i32, &settings)),
        false => Verdict::Down,
    }
}

fn capacity(partitions: i32, settings: &TopicSettings) -> Capacity {
    Capacity {
        partitions,
        max_bytes: number(settings, "max.message.bytes"),
        needs_key: is_compacted(settings),
    }
}
