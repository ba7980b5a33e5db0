//! A message, held as its own encoding.
//!
//! ```text
//! message = field(key) field(value) { field(header name) field(header value) }
//! field   = 0x00                          null
//!         | leb128(length + 1) bytes
//! ```
//!
//! The headers run to the end, so a format that embeds a message puts it last.

use std::fmt;

use bytes::Bytes;

use crate::{Error, Result};

/// A key, a value and ordered headers. Null and empty stay distinct.
///
/// It is one buffer, which clones share. `Message<&[u8]>` reads an encoding in place.
///
/// ```
/// use tourbillon_kafka::Message;
///
/// let message = Message::new("shipped").with_key("order-7").with_header("trace", "a1");
/// assert_eq!(message.value(), Some(&b"shipped"[..]));
/// assert_eq!(Message::tombstone("order-7").value(), None);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Message<B = Bytes>(B);

/// One header of a [`Message`]. Kafka allows any bytes in a name, and the same name many times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name, which need not be UTF-8.
    pub name: &'a [u8],
    /// The value, or `None` for null.
    pub value: Option<&'a [u8]>,
}

/// The headers of a [`Message`], in order.
#[derive(Clone)]
pub struct Headers<'a>(&'a [u8]);

impl Message {
    /// A message with this value, no key and no headers.
    pub fn new(value: impl AsRef<[u8]>) -> Self {
        Self::from_parts(None, Some(value.as_ref()), [])
    }

    /// A message with this key and a null value.
    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self::from_parts(Some(key.as_ref()), None, [])
    }

    /// Builds a message in one allocation. Each `with_` method, by contrast, copies it.
    pub fn from_parts<'a>(
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>, IntoIter: Clone>,
    ) -> Self {
        let headers = headers.into_iter();
        let header_len = |header: Header| field_len(Some(header.name)) + field_len(header.value);
        let headers_len: usize = headers.clone().map(header_len).sum();
        let mut encoded = Vec::with_capacity(field_len(key) + field_len(value) + headers_len);
        encode(&mut encoded, key, value, headers);
        Self(encoded.into())
    }

    /// Sets the key.
    #[must_use]
    pub fn with_key(self, key: impl AsRef<[u8]>) -> Self {
        Self::from_parts(Some(key.as_ref()), self.value(), self.headers())
    }

    /// Appends a header.
    #[must_use]
    pub fn with_header(self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        let header = Header {
            name: name.as_ref(),
            value: Some(value.as_ref()),
        };
        Self::from_parts(self.key(), self.value(), self.headers().chain([header]))
    }
}

impl<B: AsRef<[u8]>> Message<B> {
    /// Checks what [`encoded`](Self::encoded) returned and reads it without a copy.
    ///
    /// # Errors
    /// [`Error::Malformed`] if the bytes are not a message.
    pub fn decode(encoded: B) -> Result<Self> {
        match check(encoded.as_ref()) {
            Some(()) => Ok(Self(encoded)),
            None => Err(Error::Malformed("message")),
        }
    }

    /// Reads what [`encode`] wrote, without checking it again.
    pub(crate) fn trusted(encoded: B) -> Self {
        Self(encoded)
    }

    pub(crate) fn buffer(&self) -> &B {
        &self.0
    }

    /// The whole message as bytes, for storing.
    pub fn encoded(&self) -> &[u8] {
        self.0.as_ref()
    }

    /// The key, or `None` for null.
    pub fn key(&self) -> Option<&[u8]> {
        take_field(&mut self.encoded())?
    }

    /// The value, or `None` for null.
    pub fn value(&self) -> Option<&[u8]> {
        take_field(&mut self.after_fields(1))?
    }

    /// The headers, in order.
    pub fn headers(&self) -> Headers<'_> {
        Headers(self.after_fields(2))
    }

    /// The value of the last header with exactly this name, unless it is null.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.headers()
            .filter(|header| header.name == name.as_ref())
            .last()?
            .value
    }

    /// A copy that owns its bytes.
    pub fn detach(&self) -> Message {
        Message(Bytes::copy_from_slice(self.encoded()))
    }

    pub(crate) fn borrowed(&self) -> Message<&[u8]> {
        Message(self.encoded())
    }

    fn after_fields(&self, count: usize) -> &[u8] {
        let mut rest = self.encoded();
        for _ in 0..count {
            take_field(&mut rest);
        }
        rest
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    fn next(&mut self) -> Option<Header<'a>> {
        Some(Header {
            name: take_field(&mut self.0)??,
            value: take_field(&mut self.0)?,
        })
    }
}

// These show sizes only, to keep payloads out of logs.

impl<B: AsRef<[u8]>> fmt::Debug for Message<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("key_bytes", &self.key().map(<[u8]>::len))
            .field("value_bytes", &self.value().map(<[u8]>::len))
            .field("headers", &self.headers())
            .finish()
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header")
            .field("name", &format_args!("\"{}\"", self.name.escape_ascii()))
            .field("value_bytes", &self.value.map(<[u8]>::len))
            .finish()
    }
}

/// Appends the encoding of a message.
pub(crate) fn encode<'a>(
    encoded: &mut Vec<u8>,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: impl IntoIterator<Item = Header<'a>>,
) {
    put_field(encoded, key);
    put_field(encoded, value);
    for header in headers {
        put_field(encoded, Some(header.name));
        put_field(encoded, header.value);
    }
}

fn check(mut encoded: &[u8]) -> Option<()> {
    take_field(&mut encoded)?;
    take_field(&mut encoded)?;
    let mut headers = Headers(encoded);
    while !headers.0.is_empty() {
        headers.next()?;
    }
    Some(())
}

#[inline]
fn field_len(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| {
        (bytes.len() + 1).ilog2() as usize / 7 + 1 + bytes.len()
    })
}

#[inline]
fn put_field(encoded: &mut Vec<u8>, field: Option<&[u8]>) {
    let mut prefix = field.map_or(0, |bytes| bytes.len() + 1);
    while prefix >= 0x80 {
        encoded.push(prefix as u8 | 0x80);
        prefix >>= 7;
    }
    encoded.push(prefix as u8);
    encoded.extend_from_slice(field.unwrap_or_default());
}

/// `None` if the input is cut short, `Some(None)` for a null field.
#[inline]
fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let mut prefix = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        prefix |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return match prefix.checked_sub(1) {
                Some(len) => input.split_off(..len).map(Some),
                None => Some(None),
            };
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![vec(any::<u8>(), 0..3), vec(any::<u8>(), 125..130)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_part_survives_encoding(
            key in option::of(bytes()),
            value in option::of(bytes()),
            headers in vec((bytes(), option::of(bytes())), 0..4),
        ) {
            let headers = headers.iter().map(|(name, value)| Header { name, value: value.as_deref() });
            let built = Message::from_parts(key.as_deref(), value.as_deref(), headers.clone());
            let read = Message::decode(built.encoded()).unwrap();
            prop_assert_eq!(read.key(), key.as_deref());
            prop_assert_eq!(read.value(), value.as_deref());
            prop_assert!(read.headers().eq(headers));
        }
    }

    #[test]
    fn the_encoding_is_the_documented_one() {
        let message = Message::tombstone("k").with_header("h", "");
        assert_eq!(message.encoded(), b"\x02k\x00\x02h\x01");
        assert_eq!(Message::new([0; 127]).encoded()[..3], [0, 0x80, 1]);
    }

    #[test]
    fn damaged_encodings_are_refused() {
        let damaged: [&[u8]; 6] = [
            b"",
            b"\0",
            b"\0\x05ab",
            b"\0\0\0\0",
            b"\0\0\x02h",
            &[0xff; 30],
        ];
        for encoded in damaged {
            assert!(Message::decode(encoded).is_err(), "{encoded:?}");
        }
    }

    #[test]
    fn debug_shows_no_payload() {
        let message = Message::new("secret")
            .with_key("secret")
            .with_header("a\n", "secret");
        assert_eq!(
            format!("{message:?}"),
            r#"Message { key_bytes: Some(6), value_bytes: Some(6), headers: [Header { name: "a\n", value_bytes: Some(6) }] }"#
        );
    }
}
