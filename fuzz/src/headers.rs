//! The header parser. An input is lines of `name:value`.

use tourbillon_kafka::wire::{self, MAX_ID_BYTES, Request};

const TIMESTAMP_US: u64 = 1_800_000_000_000_000;
/// An error goes into a header of its own, so it must not grow with its cause.
const MAX_ERROR_BYTES: usize = 512;

type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// Headers give a request within the limits, or a short and printable error.
pub fn check(input: &[u8]) {
    let headers: Vec<_> = input.split(|&byte| byte == b'\n').map(header).collect();
    for (has_key, timestamp_us) in [(true, TIMESTAMP_US), (false, u64::MAX)] {
        let parsed = wire::parse(headers.iter().copied(), has_key, timestamp_us);
        match &parsed {
            Ok(request) => check_limits(request, has_key),
            Err(invalid) => {
                let text = invalid.to_string();
                assert!(text.len() <= MAX_ERROR_BYTES, "{text}");
                assert!(!text.contains(char::is_control), "{text:?}");
            }
        }
        let instructions = headers.iter().filter(|(name, _)| !wire::is_delivered(name));
        let without_others = wire::parse(instructions.copied(), has_key, timestamp_us);
        assert_eq!(parsed, without_others);
    }
}

fn header(line: &[u8]) -> Header<'_> {
    let mut parts = line.splitn(2, |&byte| byte == b':');
    (parts.next().unwrap_or_default(), parts.next())
}

fn check_limits(request: &Request<'_>, has_key: bool) {
    let id = match request {
        Request::Cancel(cancel) => Some(cancel.id),
        Request::Schedule(schedule) => {
            let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
            assert!((1..250).contains(&schedule.topic.len()));
            assert!(schedule.topic.bytes().all(is_legal));
            assert!(schedule.partition.is_none_or(|partition| partition >= 0));
            assert!(has_key || schedule.id.is_none());
            schedule.id
        }
    };
    assert!(id.is_none_or(|id| (1..=MAX_ID_BYTES).contains(&id.len())));
}
