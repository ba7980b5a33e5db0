//! Instants, as programming languages print them.

use jiff::Timestamp;
use jiff::civil::date;
use jiff::fmt::temporal::DateTimeParser;

use super::{Excerpt, TimeFault};

static PARSER: DateTimeParser = DateTimeParser::new();

/// Reads RFC 3339, its common variants or epoch digits, as microseconds since the Unix epoch.
///
/// A fraction of a microsecond rounds up, and a time before 1970 is zero.
///
/// # Errors
/// If the text is not a time, or could mean more than one.
pub fn parse_time(text: impl AsRef<[u8]>) -> Result<u64, TimeFault> {
    let text = text.as_ref().trim_ascii();
    match split_decimal(text) {
        Some((whole, fraction)) => {
            epoch_us(whole, fraction).ok_or_else(|| TimeFault::DigitCount(Excerpt::of(text)))
        }
        None => instant(text)
            .map_or_else(|| parse_spaced(text), Ok)
            .map(rounded_up_us),
    }
}

fn instant(text: &[u8]) -> Option<Timestamp> {
    PARSER.parse_timestamp(text).ok().or_else(|| {
        // Programs write the last day of 9999 for "never", and jiff's instants end a day earlier.
        let pieces = PARSER.parse_pieces(text).ok()?;
        let is_never = pieces.offset().is_some() && pieces.date() >= date(9999, 12, 30);
        let latest = Timestamp::from_microsecond(Timestamp::MAX.as_microsecond());
        latest.ok().filter(|_| is_never)
    })
}

/// The digits before and after the decimal mark, if `text` is a plain number.
pub(super) fn split_decimal(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (whole, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    match rest {
        _ if whole.is_empty() => None,
        [] => Some((whole, rest)),
        [b'.' | b',', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => {
            Some((whole, fraction))
        }
        _ => None,
    }
}

fn epoch_us(whole: &[u8], fraction: &[u8]) -> Option<u64> {
    match (whole.len(), fraction) {
        (10, _) => Some(number(whole) * 1_000_000 + fraction_us(fraction)),
        (13, []) => Some(number(whole) * 1_000),
        (16, []) => Some(number(whole)),
        (19, []) => Some(number(whole).div_ceil(1_000)),
        _ => None,
    }
}

fn fraction_us(digits: &[u8]) -> u64 {
    let (micros, finer) = digits.split_at(digits.len().min(6));
    let rounding = u64::from(finer.iter().any(|&digit| digit != b'0'));
    number(micros) * 10_u64.pow(6 - micros.len() as u32) + rounding
}

/// Nineteen digits, the most that callers pass, fit a `u64`.
fn number(digits: &[u8]) -> u64 {
    digits
        .iter()
        .fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}

fn rounded_up_us(time: Timestamp) -> u64 {
    let rounding = i64::from(time.subsec_nanosecond() % 1_000 > 0);
    u64::try_from(time.as_microsecond() + rounding).unwrap_or(0)
}

/// Reads a zone that stands apart: Ruby's `09:00:00 +0100` and `09:00:00 UTC`, and Go's
/// `09:00:00 +0100 CET m=+0.5`, in which the offset says it all.
#[cold]
fn parse_spaced(text: &[u8]) -> Result<Timestamp, TimeFault> {
    let words: Vec<&[u8]> = text.splitn(6, |&byte| byte == b' ').collect();
    let local_words = if words[0].contains(&b':') { 1 } else { 2 };
    let (local, zone) = words.split_at(local_words.min(words.len()));
    let local = local.join(&b' ');
    let is_offset = |word: &[u8]| matches!(word, [b'+' | b'-', ..]);
    let is_name = |word: &[u8]| word.iter().all(u8::is_ascii_alphabetic);
    let is_utc = |word: &[u8]| [&b"UTC"[..], b"GMT", b"Z"].contains(&&*word.to_ascii_uppercase());
    let offset: &[u8] = match zone {
        [name] if is_utc(name) => b"Z",
        [offset] if is_offset(offset) => offset,
        [offset, name] | [offset, name, [b'm', b'=', ..]]
            if is_offset(offset) && is_zone_name(name, offset) =>
        {
            offset
        }
        _ if zone.iter().all(|word| is_name(word)) && PARSER.parse_datetime(&local).is_ok() => {
            return Err(TimeFault::NoZone(Excerpt::of(text)));
        }
        _ => return Err(TimeFault::Unreadable(Excerpt::of(text))),
    };
    instant(&[&local, offset].concat()).ok_or_else(|| TimeFault::Unreadable(Excerpt::of(text)))
}

/// `CET`, or `-03` where a zone has no abbreviation. `PM` is too short to be one.
fn is_zone_name(word: &[u8], offset: &[u8]) -> bool {
    word.len() >= 3 && (word.iter().all(u8::is_ascii_alphabetic) || offset.starts_with(word))
}
