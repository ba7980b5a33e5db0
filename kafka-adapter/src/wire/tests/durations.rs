use std::assert_matches;
use std::time::Duration;

use crate::wire::{DurationFault, parse_duration};

#[test]
fn durations_as_people_write_them_have_their_length() {
    for (text, length_ms) in [
        ("250ms", 250),
        ("250 MS", 250),
        ("1.5s", 1_500),
        ("1,5s", 1_500),
        ("0,250s", 250),
        ("1.500s", 1_500),
        ("00:00:01,500", 1_500),
        ("1s, 500ms", 1_500),
        ("1.5d", 36 * 3_600_000),
        ("0.5 Weeks", 84 * 3_600_000),
        ("2000µs", 2),
        ("5m", 300_000),
        (" 5 Minutes\r\n", 300_000),
        ("PT5M", 300_000),
        ("pt5m", 300_000),
        ("00:05:00", 300_000),
        ("1h 30m", 5_400_000),
        ("1h30m0s", 5_400_000),
        ("1H 30M", 5_400_000),
        ("1 day, 0:00:01", 86_401_000),
        ("P1DT1S", 86_401_000),
        ("2w", 14 * 86_400_000),
        ("0s", 0),
    ] {
        let length = Duration::from_millis(length_ms);
        assert_eq!(parse_duration(text), Ok(length), "{text}");
    }
}

#[test]
fn a_negative_duration_has_already_passed() {
    for text in ["-5m", "-PT5M", "5m ago"] {
        assert_eq!(parse_duration(text), Ok(Duration::ZERO), "{text}");
    }
}

#[test]
fn a_duration_with_no_unit_is_refused() {
    for text in ["0", "5", "1.5", "300000"] {
        let fault = parse_duration(text).unwrap_err();
        assert_matches!(fault, DurationFault::NoUnit(_));
    }
}

#[test]
fn months_and_years_are_refused() {
    for text in ["1 month", "P1M", "1y", "5M"] {
        let fault = parse_duration(text).unwrap_err();
        assert_matches!(fault, DurationFault::Calendar(_));
    }
}

#[test]
fn what_is_not_a_duration_is_refused() {
    for text in ["", "soon", "1h 30", "PT", "99999999999999999999999s"] {
        let fault = parse_duration(text).unwrap_err();
        assert_matches!(fault, DurationFault::Unreadable(_));
    }
}

#[test]
fn a_comma_that_may_group_thousands_is_refused() {
    for text in ["1,000ms", "1,500 S", "1h 2,000s", "1,000d"] {
        let fault = parse_duration(text).unwrap_err();
        assert_matches!(fault, DurationFault::Comma(_));
    }
}
