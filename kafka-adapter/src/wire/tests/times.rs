use std::assert_matches;

use super::NINE_US;
use crate::wire::{TimeFault, parse_time};

#[test]
fn times_as_languages_print_them_are_the_same_instant() {
    for text in [
        "2030-01-31T09:00:00Z",
        "2030-01-31t09:00:00z",
        "2030-01-31 09:00:00Z",
        "2030-01-31T09:00Z",
        "2030-01-31T09:00:00.000000000Z",
        "2030-01-31T09:00:00,0Z",
        "2030-01-31T09:00:00-00:00",
        "2030-01-31T10:00:00+01:00",
        "2030-01-31T10:00:00+0100",
        "2030-01-31 10:00:00+01",
        "2030-01-31T14:45+05:45",
        "2030-01-30T23:00:00-10:00",
        "2030-01-31T10:00+01:00[Europe/Paris]",
        "2030-01-31T09:00Z[UTC]",
        "20300131T090000Z",
        "2030-01-31 10:00:00 +0100",
        "2030-01-31T10:00:00 +01:00",
        "2030-01-31 09:00:00 UTC",
        "2030-01-31 09:00:00 utc",
        "2030-01-31 10:00:00 +0100 CET",
        "2030-01-31 06:00:00 -0300 -03",
        "2030-01-31 09:00:00 +0000 UTC m=+0.000012345",
        " 2030-01-31T09:00:00Z\r\n",
    ] {
        assert_eq!(parse_time(text), Ok(NINE_US), "{text}");
    }
}

#[test]
fn the_count_of_epoch_digits_gives_the_unit() {
    for (text, extra_us) in [
        ("1896080400", 0),
        ("1896080400.25", 250_000),
        ("1896080400,000001", 1),
        ("1896080400123", 123_000),
        ("1896080400123456", 123_456),
        ("1896080400123456000", 123_456),
    ] {
        assert_eq!(parse_time(text), Ok(NINE_US + extra_us), "{text}");
    }
    assert_eq!(parse_time("9".repeat(19)), Ok(10_u64.pow(16)));
}

#[test]
fn fractions_of_a_microsecond_round_up() {
    for text in [
        "2030-01-31T09:00:00.000000001Z",
        "2030-01-31T09:00:00.0000009Z",
        "1896080400.0000000000001",
        "1896080400000000001",
    ] {
        assert_eq!(parse_time(text), Ok(NINE_US + 1), "{text}");
    }
}

#[test]
fn the_last_day_of_9999_is_the_latest_time_there_is() {
    let latest = parse_time("9999-12-30T22:00:00.999999Z").unwrap();
    assert_eq!(parse_time("9999-12-31T23:59:59Z"), Ok(latest));
    assert_eq!(parse_time("9999-12-31 23:59:59 +0000 UTC"), Ok(latest));
    assert!(parse_time("9999-12-31T23:59:59").is_err());
}

#[test]
fn a_time_before_1970_is_long_past() {
    assert_eq!(parse_time("0001-01-01T00:00:00Z"), Ok(0));
    assert_eq!(parse_time("1969-12-31T23:59:59.9999995Z"), Ok(0));
}

#[test]
fn a_time_with_no_zone_is_refused() {
    for text in [
        "2030-01-31T09:00:00",
        "2030-01-31 09:00",
        "2030-01-31",
        "2030-01-31 09:00:00 CST",
        "2030-01-31T09:00:00[Europe/Paris]",
    ] {
        let fault = parse_time(text).unwrap_err();
        assert_matches!(fault, TimeFault::NoZone(_));
    }
}

#[test]
fn other_counts_of_digits_are_refused() {
    for count in (1..40).filter(|count| ![10, 13, 16, 19].contains(count)) {
        let fault = parse_time("1".repeat(count)).unwrap_err();
        assert_matches!(fault, TimeFault::DigitCount(_));
    }
    let fault = parse_time("1896080400123.5").unwrap_err();
    assert_matches!(fault, TimeFault::DigitCount(_));
}

#[test]
fn what_is_not_a_time_is_refused() {
    for text in [
        "",
        "tomorrow",
        "2030-02-30T09:00:00Z",
        "2030-01-31T25:00:00Z",
        "31/01/2030 09:00 UTC",
        "2030-01-31 09:00:00 +0100 PM",
        "2030-01-31 09:00:00Z +0100",
        "-1896080400",
        "1.8960804e9",
    ] {
        let fault = parse_time(text).unwrap_err();
        assert_matches!(fault, TimeFault::Unreadable(_));
    }
}
