//! Lengths of time, as people and programming languages write them.

use std::time::Duration;

use jiff::fmt::{friendly, temporal};
use jiff::{SignedDuration, SpanRelativeTo, Timestamp};

use super::time::split_decimal;
use super::{DurationFault, Excerpt};

static FRIENDLY: friendly::SpanParser = friendly::SpanParser::new();
static ISO: temporal::SpanParser = temporal::SpanParser::new();

/// Reads a duration such as `250ms`, `1h 30m`, `2 days` or `PT5M`.
///
/// A day is 24 hours. A negative duration has already passed, so it is zero.
///
/// # Errors
/// If the text is not a duration, has no unit, counts months or years, or is like `1,500s`.
pub fn parse_duration(text: impl AsRef<[u8]>) -> Result<Duration, DurationFault> {
    let text = text.as_ref().trim_ascii();
    let signed = if is_iso(text) {
        length(ISO.parse_span(text), text)?
    } else if may_group_thousands(text) {
        return Err(DurationFault::Comma(Excerpt::of(text)));
    } else if text.iter().any(u8::is_ascii_uppercase) {
        parse_capitals(text)?
    } else {
        length(FRIENDLY.parse_span(text), text)?
    };
    Ok(signed.try_into().unwrap_or(Duration::ZERO))
}

/// The deadline that lies `text` after `start_us`, rounded up.
pub(super) fn deadline_after(start_us: u64, text: &[u8]) -> Result<u64, DurationFault> {
    let deadline_us = u128::from(start_us) + parse_duration(text)?.as_nanos().div_ceil(1_000);
    u64::try_from(deadline_us)
        .ok()
        .filter(|&deadline_us| deadline_us <= Timestamp::MAX.as_microsecond().unsigned_abs())
        .ok_or_else(|| DurationFault::TooLong(Excerpt::of(text)))
}

fn is_iso(text: &[u8]) -> bool {
    matches!(text, [b'P' | b'p', ..] | [b'+' | b'-', b'P' | b'p', ..])
}

/// `1,500s` is 25 minutes to some people, and a second and a half to others.
fn may_group_thousands(text: &[u8]) -> bool {
    let mut numbers = text.split(|byte| !matches!(byte, b'0'..=b'9' | b',' | b':'));
    text.contains(&b',')
        && numbers
            .any(|number| matches!(split_decimal(number), Some(([b'1'..=b'9', ..], [_, _, _]))))
}

/// Reads `1.5d` or `0.5 weeks`. jiff takes fractions only of hours and less.
#[cold]
fn fraction_of_days(text: &[u8]) -> Option<SignedDuration> {
    let (number, unit) = text.split_at(text.iter().position(u8::is_ascii_alphabetic)?);
    let hours = match &*unit.to_ascii_lowercase() {
        b"d" | b"day" | b"days" => 24,
        b"w" | b"wk" | b"wks" | b"week" | b"weeks" => 7 * 24,
        _ => return None,
    };
    let as_hours = FRIENDLY.parse_duration([number, b"h"].concat()).ok()?;
    as_hours.checked_mul(hours)
}

/// `5M` is five months to some tools. Only beside `H` or `S` is it surely minutes.
#[cold]
fn parse_capitals(text: &[u8]) -> Result<SignedDuration, DurationFault> {
    let has_unit = |unit: &[u8]| {
        text.split(|byte| !byte.is_ascii_alphabetic())
            .any(|word| word == unit)
    };
    if has_unit(b"M") && !has_unit(b"H") && !has_unit(b"S") {
        return Err(DurationFault::Calendar(Excerpt::of(text)));
    }
    length(FRIENDLY.parse_span(text.to_ascii_lowercase()), text)
}

fn length(
    parsed: Result<jiff::Span, jiff::Error>,
    text: &[u8],
) -> Result<SignedDuration, DurationFault> {
    let fault = match parsed {
        Ok(span) => match span.to_duration(SpanRelativeTo::days_are_24_hours()) {
            Ok(duration) => return Ok(duration),
            Err(_) => DurationFault::Calendar,
        },
        Err(_) if split_decimal(text).is_some() => DurationFault::NoUnit,
        Err(_) => match fraction_of_days(text) {
            Some(duration) => return Ok(duration),
            None => DurationFault::Unreadable,
        },
    };
    Err(fault(Excerpt::of(text)))
}
