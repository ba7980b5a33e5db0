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

pub fn number_in(bytes: &[u8]) -> Option<Number> {
    let start = bytes
        .windows(MARK.len())
        .position(|window| window == MARK)?;
    let number = bytes[start + MARK.len()..].first_chunk()?;
    Some(u32::from_le_bytes(*number) as Number)
}

/// For bytes that the product hands back, which are always those that it was given.
pub fn number_of(bytes: &[u8]) -> Number {
    number_in(bytes).expect("the product handed over bytes that nobody produced")
}
