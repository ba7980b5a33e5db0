//! The pending records that a replayed one would replace.

use std::collections::HashSet;

use anyhow::Result;
use tourbillon_kafka::Message;
use tourbillon_kafka::wire::{self, Request, Schedule};

use crate::kafka::Cluster;

/// An id and a key.
type Name = (Vec<u8>, Vec<u8>);

pub struct Successors {
    state_topic: String,
    /// Read at the first record with an id, so it holds nothing that this replay has sent.
    pending: Option<HashSet<Name>>,
}

impl Successors {
    pub fn new(state_topic: String) -> Self {
        Self {
            state_topic,
            pending: None,
        }
    }

    pub fn state_topic(&self) -> &str {
        &self.state_topic
    }

    /// Whether a record with the id and the key of `failed` is pending.
    pub fn has_one(&mut self, failed: &Message, cluster: &mut Cluster) -> Result<bool> {
        let Some(name) = name_of(failed) else {
            return Ok(false);
        };
        let pending = match &mut self.pending {
            Some(pending) => pending,
            unread => {
                let remedy = "name the relay's with --kafka-state-topic";
                let named = cluster.pending(&self.state_topic, remedy, |it| it.id.is_some())?;
                unread.insert(
                    named
                        .into_iter()
                        .filter_map(|it| it.id.zip(it.key))
                        .collect(),
                )
            }
        };
        Ok(pending.contains(&name))
    }
}

fn name_of(record: &Message) -> Option<Name> {
    let headers = record.headers().map(|header| (header.name, header.value));
    match wire::parse(headers, true, 0).ok()? {
        Request::Schedule(Schedule { id, .. }) => Some((id?.into(), record.key()?.into())),
        Request::Cancel(_) => None,
    }
}
