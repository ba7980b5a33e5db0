use super::NINE_US;
use crate::wire::names::Field;
use crate::wire::*;

const NINE: &str = "2030-01-31T09:00:00Z";
const STAMP_US: u64 = 1_000_000;
const ORDERS_AT_NINE: Schedule = Schedule {
    deadline_us: NINE_US,
    topic: "orders",
    partition: None,
    id: None,
};

fn request<'a>(headers: &[(&'a str, &'a str)], has_key: bool) -> Result<Request<'a>, Invalid> {
    let headers = headers
        .iter()
        .map(|&(name, value)| (name.as_bytes(), Some(value.as_bytes())));
    parse(headers, has_key, STAMP_US)
}

fn schedule<'a>(headers: &[(&'a str, &'a str)]) -> Schedule<'a> {
    match request(headers, true) {
        Ok(Request::Schedule(schedule)) => schedule,
        other => panic!("{headers:?} gave {other:?}"),
    }
}

fn refusal(headers: &[(&str, &str)]) -> String {
    request(headers, true).unwrap_err().to_string()
}

#[test]
fn both_families_of_names_work_and_mix() {
    for when in ["X-Delayed-Until", "X-Timebridge-When"] {
        for place in ["X-Delayed-Topic", "X-Timebridge-Where"] {
            assert_eq!(schedule(&[(when, NINE), (place, "orders")]), ORDERS_AT_NINE);
        }
    }
}

#[test]
fn names_match_in_any_case_and_values_are_trimmed() {
    let found = schedule(&[
        ("x-delayed-until", " 1896080400\t"),
        ("X-DELAYED-TOPIC", "orders\r\n"),
        ("x-Delayed-partition", " 07 "),
        ("x-delayed-ID", " order 1 "),
    ]);
    let expected = Schedule {
        partition: Some(7),
        id: Some(b"order 1"),
        ..ORDERS_AT_NINE
    };
    assert_eq!(found, expected);
}

#[test]
fn the_last_duplicate_wins_also_under_the_other_name() {
    let headers = [
        (UNTIL, "nonsense"),
        (TOPIC, "z"),
        (TIMEBRIDGE_WHERE, "zz"),
        (TIMEBRIDGE_WHEN, NINE),
        (TOPIC, "orders"),
    ];
    assert_eq!(schedule(&headers), ORDERS_AT_NINE);
}

#[test]
fn empty_or_null_counts_as_missing() {
    for nothing in [None, Some(&b""[..]), Some(b" \t")] {
        let with_empty = |names: &[&'static str]| {
            let given = [(UNTIL, NINE), (TOPIC, "orders")];
            let given = given.map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
            let empty = names.iter().map(|name| (name.as_bytes(), nothing));
            parse(given.into_iter().chain(empty), false, STAMP_US)
        };
        assert_eq!(
            with_empty(&[FOR, PARTITION, ID, CANCEL, TIMEBRIDGE_WHEN]),
            Ok(Request::Schedule(ORDERS_AT_NINE))
        );
        assert_eq!(with_empty(&[UNTIL]), Err(Invalid::NoTime));
        assert_eq!(with_empty(&[TOPIC]), Err(Invalid::NoTopic));
    }
}

#[test]
fn a_duration_counts_from_the_records_timestamp_and_rounds_up() {
    for (text, delay_us) in [("250ms", 250_000), ("1ns", 1), ("-1h", 0)] {
        let found = schedule(&[(FOR, text), (TOPIC, "orders")]);
        assert_eq!(found.deadline_us, STAMP_US + delay_us);
    }
}

#[test]
fn a_delay_of_a_century_waits_and_one_past_the_calendar_is_refused() {
    let century = schedule(&[(FOR, "36500d"), (TOPIC, "orders")]);
    assert_eq!(century.deadline_us, STAMP_US + 36_500 * 86_400_000_000);
    assert!(refusal(&[(FOR, "4000000d"), (TOPIC, "orders")]).contains("after the year 9999"));
}

#[test]
fn a_time_and_a_duration_together_are_refused() {
    let headers = [(UNTIL, NINE), (FOR, "5m"), (TOPIC, "orders")];
    assert_eq!(request(&headers, true), Err(Invalid::TimeAndDuration));
}

#[test]
fn an_id_needs_a_key() {
    let headers = [(UNTIL, NINE), (TOPIC, "orders"), (ID, "a")];
    assert_eq!(request(&headers, false), Err(Invalid::IdWithoutKey));
    assert_eq!(schedule(&headers).id, Some(&b"a"[..]));
}

#[test]
fn an_id_past_the_limit_is_refused() {
    let id = "a".repeat(MAX_ID_BYTES + 1);
    for name in [ID, CANCEL] {
        let with_id = |id| request(&[(UNTIL, NINE), (TOPIC, "orders"), (name, id)], true);
        assert!(with_id(&id[1..]).is_ok());
        assert_eq!(with_id(&id), Err(Invalid::IdTooLong(id.len())));
    }
}

#[test]
fn a_cancel_needs_no_other_header_and_no_key() {
    let cancel = |is_copy| Ok(Request::Cancel(Cancel { id: b"a", is_copy }));
    assert_eq!(request(&[(CANCEL, "a")], false), cancel(false));
    assert_eq!(request(&[(CANCEL, "a"), (FOR, "?")], true), cancel(false));
    let copy = [(CANCEL, "a"), (CANCEL_COPY, "1")];
    assert_eq!(request(&copy, false), cancel(true));
}

#[test]
fn errors_start_with_kafka_timebridges_words_in_its_order() {
    let no_time = "X-Timebridge-When header is missing";
    let no_topic = "X-Timebridge-Where header is missing";
    let bad_time = "X-Timebridge-When header is invalid, RFC3339 format expected";
    for (headers, start) in [
        (&[][..], no_time),
        (&[(TOPIC, "not a topic")], no_time),
        (&[(UNTIL, "soon")], no_topic),
        (&[(FOR, "5"), (UNTIL, NINE)], no_topic),
        (&[(UNTIL, "soon"), (TOPIC, "not a topic")], bad_time),
        (&[(UNTIL, "12345"), (FOR, "5m"), (TOPIC, "a")], bad_time),
        (&[(TIMEBRIDGE_WHEN, "2030-01-31"), (TOPIC, "a")], bad_time),
    ] {
        let message = refusal(headers);
        assert!(message.starts_with(start), "{headers:?} gave {message}");
    }
}

#[test]
fn a_partition_is_a_decimal_number_that_kafka_can_have() {
    for text in ["-1", "0x1", "1.0", "one", "2147483648", "\0\0\0\x01"] {
        let message = refusal(&[(UNTIL, NINE), (TOPIC, "orders"), (PARTITION, text)]);
        assert!(message.starts_with(PARTITION), "{message}");
    }
}

#[test]
fn a_destination_is_a_name_that_kafka_allows() {
    for text in ["Orders_v2.eu-west", &"a".repeat(249)] {
        assert_eq!(schedule(&[(UNTIL, NINE), (TOPIC, text)]).topic, text);
    }
    for text in [".", "..", "a b", "a\0b", "é", "^a.*", &"a".repeat(250)] {
        let message = refusal(&[(UNTIL, NINE), (TOPIC, text)]);
        assert!(message.contains("is not a topic name"), "{message}");
    }
}

#[test]
fn the_nameless_header_from_kafka_timebridges_error_topic_is_accepted() {
    let headers = [
        (&b""[..], None),
        (UNTIL.as_bytes(), Some(NINE.as_bytes())),
        (TOPIC.as_bytes(), Some(b"orders")),
    ];
    let expected = Request::Schedule(ORDERS_AT_NINE);
    assert_eq!(parse(headers, false, STAMP_US), Ok(expected));
}

#[test]
fn only_the_relays_instructions_are_removed_on_delivery() {
    for (name, _) in Field::NAMES {
        assert!(!is_delivered(name.to_lowercase().as_bytes()), "{name}");
    }
    for name in [&b""[..], b"traceparent", b"X-Delayed-By", b"\xff"] {
        assert!(is_delivered(name));
        assert!(!is_error_header(name));
    }
    assert!(is_error_header(b"x-timebridge-error"));
}
