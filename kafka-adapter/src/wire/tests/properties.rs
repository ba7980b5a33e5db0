use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::wire::names::Field;
use crate::wire::*;

type Header = (Vec<u8>, Option<Vec<u8>>);

/// Every instant whose epoch seconds have ten digits.
const EPOCH_NS: std::ops::Range<u64> = 10_u64.pow(18)..10_u64.pow(19);

fn value() -> impl Strategy<Value = Vec<u8>> {
    let nearly_valid = prop_oneof![
        "[0-9]{0,21}([.,][0-9]{0,12})?",
        "[0-9]{4}-[01][0-9]-[0-3][0-9][Tt ][0-2][0-9]:[0-6][0-9] ?(Z|UTC|[+-][0-9:]{0,5})?( .{0,4})?",
        "-?P?T?([0-9]{1,20}(\\.[0-9]{1,10})? ?(ns|ms|s|m|M|H|h|d|w|y) ?){1,3}",
        "[a-z._ -]{0,6}",
    ];
    prop_oneof![
        4 => nearly_valid.prop_map(String::into_bytes),
        1 => prop::collection::vec(any::<u8>(), 0..300),
    ]
}

fn headers() -> impl Strategy<Value = Vec<Header>> {
    let name = select(vec![UNTIL, FOR, TOPIC, TIMEBRIDGE_WHERE, PARTITION, ID]);
    let header = (name.prop_map(Vec::from), prop::option::of(value()));
    prop::collection::vec(header, 0..6)
}

fn parsed(headers: &[Header], timestamp_us: u64) -> Result<Request<'_>, Invalid> {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.as_slice(), value.as_deref()));
    parse(headers, true, timestamp_us)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_spelling_of_an_instant_is_its_next_microsecond(
        epoch_ns in EPOCH_NS,
        offset_minutes in -1_439..1_440,
        separator in select(vec!["T", "t", " "]),
        mark in select(vec![".", ","]),
        zone in select(vec!["%:z", "%z", " %z", "%:z[Europe/Paris]"]),
    ) {
        let offset = Offset::from_seconds(offset_minutes * 60).unwrap();
        let time = Timestamp::from_nanosecond(epoch_ns.into()).unwrap();
        let format = format!("%F{separator}%T{mark}%9f{zone}");
        let spellings = [
            time.to_zoned_datetime(offset.to_time_zone()).strftime(&format).to_string(),
            epoch_ns.to_string(),
            format!("{}{mark}{:09}", epoch_ns / 1_000_000_000, epoch_ns % 1_000_000_000),
        ];
        for text in spellings {
            prop_assert_eq!(parse_time(&text), Ok(epoch_ns.div_ceil(1_000)), "{}", text);
        }
    }

    #[test]
    fn every_spelling_of_a_duration_has_its_length(length_ns in 0..i64::MAX) {
        let length = SignedDuration::from_nanos(length_ns);
        for text in [format!("{length}"), format!("{length:#}"), format!("{length_ns}ns")] {
            prop_assert_eq!(parse_duration(&text), Ok(length.unsigned_abs()), "{}", text);
        }
    }

    #[test]
    fn any_value_is_read_or_refused_in_a_short_printable_message(
        name in select(vec![UNTIL, FOR]),
        value in value(),
        others in headers(),
        timestamp_us in any::<u64>(),
    ) {
        let alone = [(name.into(), Some(value)), (TOPIC.into(), Some("orders".into()))];
        for headers in [&alone[..], &others] {
            if let Err(invalid) = parsed(headers, timestamp_us) {
                let message = invalid.to_string();
                prop_assert!(message.len() < 512, "{}", message);
                prop_assert!(message.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            }
        }
    }

    #[test]
    fn case_padding_and_foreign_headers_change_nothing(
        plain in headers(),
        foreign in (prop::collection::vec(any::<u8>(), 0..24), prop::option::of(value())),
    ) {
        prop_assume!(Field::named(&foreign.0).is_none());
        let mut dressed = Vec::new();
        for (name, value) in &plain {
            let padded = value.as_ref().map(|value| [&b" \t"[..], value, b"\r\n"].concat());
            dressed.extend([foreign.clone(), (name.to_ascii_uppercase(), padded)]);
        }
        prop_assert_eq!(parsed(&dressed, 1), parsed(&plain, 1));
    }
}
