//! Where a failed record came from, read from its headers.

use tourbillon_kafka::client::check_topic;
use tourbillon_kafka::consumer::dead_letter_headers as dead_letter;
use tourbillon_kafka::{Header, Message, wire};

/// Spring Kafka adds more such headers than our consumer does.
const DEAD_LETTER_PREFIX: &[u8] = b"kafka_dlt-";

/// A record on its way back.
#[derive(Debug)]
pub struct Return<'a> {
    /// `None` stands for the relay's input, and for `--to`.
    pub topic: Option<&'a str>,
    pub partition: Option<i32>,
    pub cause: Option<&'a [u8]>,
    /// The record without the headers that tell of its failure.
    pub message: Message,
}

/// The way back for `failed`, or why there is none.
///
/// A record can have failed in both ways. The header that was added last tells the latest.
pub fn trace(failed: &Message) -> Result<Return<'_>, &'static str> {
    let is_mark = |header: &Header| {
        wire::is_error_header(header.name) || header.name == dead_letter::TOPIC.as_bytes()
    };
    match failed.headers().filter(is_mark).last() {
        None => Err("no header says where it came from"),
        Some(_) if is_pointer(failed) => Err("it only points to a record too large to copy"),
        Some(mark) if wire::is_error_header(mark.name) => Ok(Return {
            topic: None,
            partition: None,
            cause: mark.value,
            message: without(failed, wire::is_error_header),
        }),
        Some(mark) => {
            let topic = mark.value.and_then(|name| str::from_utf8(name).ok());
            let topic = topic.filter(|name| check_topic(name).is_ok() && !name.starts_with("__"));
            let partition = failed.header(dead_letter::PARTITION);
            Ok(Return {
                topic: Some(topic.ok_or("its original topic is invalid or internal to Kafka")?),
                partition: partition
                    .and_then(|bytes| bytes.try_into().ok().map(i32::from_be_bytes)),
                cause: failed.header(dead_letter::CAUSE),
                message: without(failed, |name| name.starts_with(DEAD_LETTER_PREFIX)),
            })
        }
    }
}

/// Sent back, such a record would stand in for the real one with no key and no value.
fn is_pointer(failed: &Message) -> bool {
    let is_dead_letter_header = |header: Header| header.name.starts_with(DEAD_LETTER_PREFIX);
    failed.key().is_none()
        && failed.value().is_none()
        && (failed.header(wire::INPUT_OFFSET).is_some()
            || failed.headers().all(is_dead_letter_header))
}

fn without(message: &Message, is_dropped: impl Fn(&[u8]) -> bool) -> Message {
    let kept = message.headers().filter(|header| !is_dropped(header.name));
    Message::from_parts(message.key(), message.value(), kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_failure_decides_the_way_back() {
        let record = Message::new("value");
        let forged = record
            .clone()
            .with_header(dead_letter::TOPIC, "timebridge-state");
        assert_eq!(
            trace(&forged.with_header(wire::ERROR, "bad"))
                .unwrap()
                .topic,
            None
        );
        let resubmitted = record.with_header(wire::ERROR, "bad");
        let dead = resubmitted.with_header(dead_letter::TOPIC, "orders");
        assert_eq!(trace(&dead).unwrap().topic, Some("orders"));
    }

    #[test]
    fn what_has_no_way_back_is_refused() {
        let pointer = Message::from_parts(None, None, [])
            .with_header(wire::INPUT_OFFSET, "7")
            .with_header(wire::ERROR, "too large");
        let internal = Message::new("").with_header(dead_letter::TOPIC, "__consumer_offsets");
        let dead_pointer = Message::from_parts(None, None, []).with_header(dead_letter::TOPIC, "a");
        for record in [Message::new("plain"), pointer, dead_pointer, internal] {
            assert!(trace(&record).is_err());
        }
    }
}
