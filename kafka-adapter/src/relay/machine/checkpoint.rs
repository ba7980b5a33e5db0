//! What a cache remembers of the state partition that it copies.

use super::Survey;
use crate::relay::format::{Progress, TopicId, take};

const VERSION: u8 = 1;

/// Stored in the same atomic batch as the changes that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Checkpoint {
    pub state_id: TopicId,
    /// The cache holds the effect of every committed record below this offset.
    pub state_offset: i64,
    /// Whether the record just below `state_offset` is known only from the answer to its commit.
    pub is_hearsay: bool,
    /// No tombstone that the cache lacks was written before this.
    pub caught_up_us: u64,
    /// False only if no cached record has an id. With `input_end` it can spare reading them all.
    pub has_ids: bool,
    /// No restored record came from this input offset or a later one.
    pub input_end: i64,
    /// The last progress record below `state_offset`.
    pub progress: Option<Progress>,
}

impl Checkpoint {
    /// That of an empty cache, about to read the partition from its start.
    pub fn empty(survey: &Survey, now_us: u64) -> Self {
        Self {
            state_id: survey.state.topic_id,
            state_offset: survey.state.start,
            is_hearsay: false,
            caught_up_us: now_us,
            has_ids: false,
            input_end: 0,
            progress: None,
        }
    }

    /// The first offset that a restore reads.
    pub fn read_from(&self) -> i64 {
        self.state_offset - i64::from(self.is_hearsay)
    }

    /// Why reading on from here would not give a true copy, if it would not.
    pub fn flaw(&self, survey: &Survey, now_us: u64) -> Option<&'static str> {
        if self.state_id != survey.state.topic_id {
            Some("it is from another state topic")
        } else if (self.progress).is_some_and(|at| at.topic_id != survey.input.topic_id) {
            // Only the state topic tells an input that was recreated from one of another name.
            Some("it is from another input topic")
        } else if self.state_offset > survey.state.end {
            Some("it is ahead of the state topic")
        } else if self.read_from() < survey.state.start {
            Some("the state topic starts after it")
        } else if now_us.saturating_sub(self.caught_up_us) > survey.tombstone_life_us / 2 {
            Some("tombstones that it lacks may have been compacted away")
        } else {
            None
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        bytes.extend(self.state_id.to_be_bytes());
        bytes.extend(self.state_offset.to_be_bytes());
        bytes.push(self.is_hearsay.into());
        bytes.extend(self.caught_up_us.to_be_bytes());
        bytes.push(self.has_ids.into());
        bytes.extend(self.input_end.to_be_bytes());
        bytes.extend(self.progress.iter().flat_map(|at| at.encode("")));
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let [VERSION] = take(rest)? else { return None };
        Some(Self {
            state_id: TopicId::from_be_bytes(take(rest)?),
            state_offset: i64::from_be_bytes(take(rest)?),
            is_hearsay: take(rest)? != [0],
            caught_up_us: u64::from_be_bytes(take(rest)?),
            has_ids: take(rest)? != [0],
            input_end: i64::from_be_bytes(take(rest)?),
            progress: match rest {
                [] => None,
                _ => Some(Progress::decode(rest)?.0),
            },
        })
    }
}
