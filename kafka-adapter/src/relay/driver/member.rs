//! The group member. It only decides which partitions this instance owns, and fetches nothing:
//! reading starts later, at an offset that the state topic gives.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, Rebalance,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tourbillon::Alarm;
use tracing::{debug, error, info, warn};

use super::native::{is_drained, member_id};
use super::offset_list;
use crate::client::{Context, Settings};
use crate::{Error, Result};

/// librdkafka leaves the group if it is not polled, even when it has nothing to say.
const POLL: Duration = Duration::from_millis(500);

const COMPLAIN: Duration = Duration::from_secs(10);

pub(super) type MemberClient = BaseConsumer<Context<Changes>>;

/// The group's metadata as of the last assignment. The broker refuses offsets that come with it
/// once the group has moved on, and that is what stops an old owner's transaction.
pub(super) type Fence = Arc<ConsumerGroupMetadata>;

#[derive(Default)]
pub(super) struct Changes {
    notices: Mutex<Vec<Notice>>,
    /// Whether the broker has refused to name the group's coordinator. Requests only time out then.
    pub was_denied: AtomicBool,
}

enum Notice {
    Assigned(Vec<i32>, Option<(String, Fence)>),
    Revoked(Vec<i32>),
    /// The session has timed out, or the group has dropped this member.
    Lost,
}

pub(super) enum Change {
    Assigned(Vec<i32>),
    Revoked(Vec<i32>),
    /// The group had dropped this member, so others may have owned its partitions meanwhile.
    Readmitted,
}

pub(super) struct Member {
    pub client: Arc<MemberClient>,
    topic: String,
    group: String,
    membership: Option<(String, Fence)>,
    has_joined: bool,
    polled_at: Instant,
    /// When to say that it is still waiting to join.
    complain_at: Option<Instant>,
}

impl Member {
    pub fn new(settings: &Settings, topic: &str, group: &str, alarm: Alarm) -> Result<Self> {
        let mut client: MemberClient = settings.create(Changes::default())?;
        client.set_nonempty_callback(move || alarm.ring());
        Ok(Self {
            client: Arc::new(client),
            topic: topic.into(),
            group: group.into(),
            membership: None,
            has_joined: false,
            polled_at: Instant::now(),
            complain_at: None,
        })
    }

    pub fn join(&mut self) -> Result<()> {
        self.complain_at = Some(Instant::now() + COMPLAIN);
        let subscribed = self.client.subscribe(&[&self.topic]);
        subscribed.map_err(|cause| Error::kafka("join the group", cause))
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn fence(&self) -> Option<Fence> {
        self.membership.as_ref().map(|(_, fence)| fence.clone())
    }

    /// Serves the group's events, and returns what they changed.
    pub fn serve(&mut self) -> Result<Vec<Change>> {
        while !is_drained(&self.client) || self.polled_at.elapsed() >= POLL {
            self.polled_at = Instant::now();
            if let Some(Err(trouble)) = self.client.poll(Duration::ZERO) {
                self.explain(trouble)?;
            }
        }
        let notices = mem::take(&mut *self.client.context().state.notices.lock());
        let mut changes = Vec::new();
        for notice in notices {
            match notice {
                Notice::Revoked(partitions) => {
                    info!(?partitions, "revoked");
                    changes.push(Change::Revoked(partitions));
                }
                Notice::Lost => {
                    warn!("no longer in the group; joining again");
                    self.has_joined = false;
                    self.complain_at = Some(Instant::now() + COMPLAIN);
                }
                Notice::Assigned(partitions, membership) => {
                    if !partitions.is_empty() || !self.has_joined {
                        info!(?partitions, "assigned");
                    }
                    let name = |member: &Option<(String, _)>| member.as_ref().map(|m| m.0.clone());
                    if membership.is_none() || name(&membership) != name(&self.membership) {
                        changes.push(Change::Readmitted);
                    }
                    self.membership = membership;
                    self.has_joined = true;
                    changes.push(Change::Assigned(partitions));
                }
            }
        }
        if !self.has_joined && self.complain_at.is_some_and(|at| at <= Instant::now()) {
            warn!(group = self.group, "still waiting to join the group");
            self.complain_at = Some(Instant::now() + COMPLAIN);
        }
        Ok(changes)
    }

    /// Commits without waiting. Progress records decide where to read, so a failure costs nothing.
    pub fn commit(&self, offsets: &[(i32, i64)]) {
        let offsets = offsets.iter().map(|&(p, next)| (p, Offset::Offset(next)));
        let offsets = offset_list(&self.topic, offsets);
        if let Err(cause) = self.client.commit(&offsets, CommitMode::Async) {
            debug!(%cause, "cannot commit offsets");
        }
    }

    /// Leaves the group, so that the others need not wait for the session to time out.
    pub fn leave(&self, deadline: Instant) {
        if self.client.close_queue().is_ok() {
            while !self.client.closed() && Instant::now() < deadline {
                self.client.poll(Duration::from_millis(5));
            }
        }
    }

    /// The context has logged the error as librdkafka put it.
    fn explain(&self, trouble: KafkaError) -> Result<()> {
        if let KafkaError::MessageConsumptionFatal(_) = trouble {
            return Err(Error::kafka("stay in the group", trouble));
        }
        let code = trouble.rdkafka_error_code();
        if code == Some(RDKafkaErrorCode::GroupAuthorizationFailed) {
            let changes = &self.client.context().state;
            changes.was_denied.store(true, Ordering::Relaxed);
        }
        if code == Some(RDKafkaErrorCode::InconsistentGroupProtocol) {
            error!(
                group = self.group,
                "the group has members of another kind, such as kafka-timebridge, and the relay \
                 cannot share the input with them; it joins once they have stopped or have moved \
                 to another group"
            );
        }
        Ok(())
    }
}

impl ConsumerContext for Context<Changes> {
    fn pre_rebalance(&self, client: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let numbers = |list: &rdkafka::TopicPartitionList| {
            list.elements().iter().map(|at| at.partition()).collect()
        };
        let notice = match rebalance {
            Rebalance::Assign(list) => {
                // A dropped member's metadata is blank, which the broker does not check at all. It
                // stays blank until this callback returns, so the id is read second.
                let metadata = client.group_metadata().map(Arc::new);
                Notice::Assigned(numbers(list), member_id(client).zip(metadata))
            }
            Rebalance::Revoke(list) => Notice::Revoked(numbers(list)),
            Rebalance::Error(_) => return,
        };
        let is_lost = matches!(notice, Notice::Revoked(_)) && client.assignment_lost();
        let lost = is_lost.then_some(Notice::Lost);
        self.state
            .notices
            .lock()
            .extend(lost.into_iter().chain([notice]));
    }

    fn post_rebalance(&self, client: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance
            && let Err(cause) = client.pause(list)
        {
            debug!(%cause, "cannot pause; what is fetched is dropped");
        }
    }
}
