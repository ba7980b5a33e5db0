//! From an input record to the entry that would be stored for it.

use std::sync::Arc;

use super::Rules;
use crate::relay::format::{Bundle, Entry, Origin, Task, is_state_key};
use crate::wire::{self, Request};
use crate::{Header, Message};

/// More than Kafka's framing adds to the encoding of a record that is alone in its batch.
pub(super) const FRAMING_BYTES: usize = 96;

/// A record of the input topic.
#[derive(Clone, Debug)]
pub struct Input<'a> {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Its timestamp, if it has one.
    pub timestamp_ms: Option<i64>,
    /// Its key, value and headers.
    pub message: Message<&'a [u8]>,
}

/// An input record that has been read but not yet accepted.
#[derive(Clone, Debug)]
pub(super) struct Arrival {
    pub offset: i64,
    pub deadline_us: u64,
    /// Marks a cancel that another partition copied here.
    pub is_copy: bool,
    /// Whether it may share a state record. One that can be cancelled may not, or a few survivors
    /// would keep all the rest in the state topic.
    pub may_share: bool,
    pub entry: Arc<[u8]>,
}

impl Arrival {
    pub fn new(
        input: &Input<'_>,
        origin: Origin,
        now_us: u64,
        max_bytes: usize,
        rules: &Rules,
        scratch: &mut Vec<u8>,
    ) -> Self {
        let message = &input.message;
        let stamp_us = input.timestamp_ms.and_then(micros).unwrap_or(now_us);
        let headers = message.headers().map(|header| (header.name, header.value));
        let (cause, copy);
        let mut is_copy = false;
        let mut entry = Entry {
            bundle: Bundle::of_one(origin),
            index: 0,
            deadline_us: now_us,
            stamp_us,
            task: Task::Reject { cause: "" },
            message: message.clone(),
        };
        match read(headers, message.key(), stamp_us, rules) {
            Ok(Request::Schedule(schedule)) => {
                entry.deadline_us = schedule.deadline_us;
                entry.task = Task::Deliver {
                    topic: schedule.topic,
                    partition: schedule.partition,
                    id: schedule.id,
                };
            }
            Ok(Request::Cancel(cancel)) => {
                is_copy = cancel.is_copy;
                entry.stamp_us = original_stamp_us(message).unwrap_or(stamp_us);
                copy = marked_copy(cancel.id, entry.stamp_us);
                entry.task = Task::CopyCancel { id: cancel.id };
                entry.message = Message::trusted(copy.encoded());
            }
            Err(reason) => {
                cause = reason;
                entry.task = Task::Reject { cause: &cause };
            }
        }
        let mut encoded = Arc::<[u8]>::from(entry.encode(scratch));
        if encoded.len() + FRAMING_BYTES > max_bytes {
            let cause = match entry.task {
                Task::Reject { cause } => cause,
                _ => "the record is too large for the state topic's max.message.bytes",
            };
            entry.deadline_us = now_us;
            encoded = stub(&entry, input.partition, cause, rules);
        }
        Self {
            offset: input.offset,
            deadline_us: entry.deadline_us,
            is_copy,
            // Without transactions a write may be repeated, and must then have the same key.
            may_share: rules.is_transactional()
                && matches!(entry.task, Task::Deliver { id: None, .. }),
            entry: encoded,
        }
    }
}

/// An entry for the error topic that says only where `entry` came from.
pub(super) fn stub(entry: &Entry<'_>, partition: i32, cause: &str, rules: &Rules) -> Arc<[u8]> {
    let place = [
        rules.input_topic.to_string(),
        partition.to_string(),
        entry.origin().offset.to_string(),
    ];
    let names = [wire::INPUT_TOPIC, wire::INPUT_PARTITION, wire::INPUT_OFFSET];
    let headers = names.iter().zip(&place);
    let headers = headers.map(|(name, value)| header(name, value.as_bytes()));
    let message = Message::from_parts(None, None, headers);
    let stub = Entry {
        task: Task::Reject { cause },
        message: Message::trusted(message.encoded()),
        ..entry.clone()
    };
    stub.encode(&mut Vec::new()).into()
}

/// Why the relay will not write to `topic`, if it will not.
pub(in crate::relay) fn objection(topic: &str, rules: &Rules) -> Option<String> {
    let own = [&rules.input_topic, &rules.state_topic, &rules.error_topic];
    let allowed = &rules.allow_topics;
    let why = if own.iter().any(|own| ***own == *topic) {
        "is one of the relay's own topics"
    } else if topic.starts_with("__") {
        "is named like one of Kafka's internal topics"
    } else if allowed.is_empty() || allowed.iter().any(|pattern| matches(pattern, topic)) {
        return None;
    } else {
        "is not among the relay's allowed topics"
    };
    Some(format!("destination {topic:?} {why}"))
}

pub(super) fn header<'a>(name: &'a str, value: &'a [u8]) -> Header<'a> {
    Header {
        name: name.as_bytes(),
        value: Some(value),
    }
}

fn read<'a>(
    headers: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    key: Option<&[u8]>,
    stamp_us: u64,
    rules: &Rules,
) -> Result<Request<'a>, String> {
    let request = wire::parse(headers, key.is_some(), stamp_us);
    let request = request.map_err(|cause| cause.to_string())?;
    match request {
        // The destination may be the state topic of another relay, under any name.
        Request::Schedule(_) if key.is_some_and(is_state_key) => {
            Err("the record's key is reserved for the state topics of relays".into())
        }
        Request::Schedule(schedule) => objection(schedule.topic, rules).map_or(Ok(request), Err),
        Request::Cancel(_) => Ok(request),
    }
}

/// The mark holds the cancel's timestamp, since the copy gets a later one of its own.
fn marked_copy(id: &[u8], stamp_us: u64) -> Message {
    let stamp_ms = (stamp_us / 1000).to_string();
    let headers = [
        header(wire::CANCEL, id),
        header(wire::CANCEL_COPY, stamp_ms.as_bytes()),
    ];
    Message::from_parts(Some(id), None, headers)
}

/// The latest timestamp that a marked cancel removes.
fn original_stamp_us(message: &Message<&[u8]>) -> Option<u64> {
    let is_mark = |header: &Header<'_>| {
        header
            .name
            .eq_ignore_ascii_case(wire::CANCEL_COPY.as_bytes())
    };
    let mark = message
        .headers()
        .filter(is_mark)
        .last()?
        .value?
        .trim_ascii();
    if mark.eq_ignore_ascii_case(wire::EVERY_PARTITION.as_bytes()) {
        return Some(u64::MAX);
    }
    micros(str::from_utf8(mark).ok()?.parse().ok()?)
}

fn micros(timestamp_ms: i64) -> Option<u64> {
    Some(u64::try_from(timestamp_ms).ok()?.saturating_mul(1000))
}

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = name
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(last));
    middle
        .split('*')
        .try_fold(between, |rest, part| Some(Some(rest?.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_matches_any_run_and_nothing_else_is_special() {
        let yes = [("a", "a"), ("*", "a"), ("a*", "a"), ("*.x", "b.x")];
        for (pattern, name) in yes.into_iter().chain([("a*b*c", "a-b-b-c")]) {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        let no = [("a", "ab"), ("a*a", "a"), ("a.b", "a-b"), ("a*", "ba")];
        for (pattern, name) in no.into_iter().chain([("a*b*c", "a-c")]) {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }
}
