//! A record's value, which names it wherever it turns up and whatever it is wrapped in.

use crate::checks::Number;

const MARK: &[u8] = b"\xA7record#";

pub fn payload(number: Number, padding_bytes: usize) -> Vec<u8> {
    let mut payload = Vec::with_capacity(MARK.len() + 4 + padding_bytes);
    payload.extend(MARK);
    payload.extend((number as u32).to_le_bytes());
    payload.resize(payload.len() + padding_bytes, b'.');
    payload
}

/// Makes the payload within these bytes that of another record.
pub fn renumber(bytes: &mut [u8], number: Number) {
    let start = after_mark(bytes).expect("they hold a payload");
    bytes[start..][..4].copy_from_slice(&(number as u32).to_le_bytes());
}

pub fn number_in(bytes: &[u8]) -> Option<Number> {
    let number = bytes[after_mark(bytes)?..].first_chunk()?;
    Some(u32::from_le_bytes(*number) as Number)
}

/// The numbers of all the payloads within these bytes.
pub fn numbers_in(mut bytes: &[u8]) -> impl Iterator<Item = Number> {
    std::iter::from_fn(move || {
        let number = number_in(bytes)?;
        bytes = &bytes[after_mark(bytes)?..];
        Some(number)
    })
}

/// For bytes that the product hands back, which are always those that it was given.
pub fn number_of(bytes: &[u8]) -> Number {
    number_in(bytes).expect("the product handed over bytes that nobody produced")
}

fn after_mark(bytes: &[u8]) -> Option<usize> {
    let mut windows = bytes.windows(MARK.len());
    Some(windows.position(|window| window == MARK)? + MARK.len())
}
