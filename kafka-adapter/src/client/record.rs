//! Between [`Message`] and rdkafka's records. rdkafka insists that header names are UTF-8 and
//! panics on others, so headers go through librdkafka directly.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::Message as _;
use rdkafka::bindings::{rd_kafka_header_add, rd_kafka_header_get_all};
use rdkafka::error::IsError;
use rdkafka::message::{BorrowedHeaders, BorrowedMessage, OwnedHeaders};
use rdkafka::types::RDKafkaHeaders;

use crate::{Header, Message};

/// The headers of a consumed record, whatever bytes their names hold.
///
/// librdkafka returns a name as a C string, so one that contains a NUL byte ends there.
pub(crate) fn raw_headers<'a>(
    record: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = Header<'a>> + Clone {
    let headers = record.headers();
    (0..).map_while(move |index| header_at(headers?, index))
}

impl From<&BorrowedMessage<'_>> for Message {
    fn from(record: &BorrowedMessage<'_>) -> Self {
        Self::from_parts(record.key(), record.payload(), raw_headers(record))
    }
}

/// `None` if there are no headers, which saves an allocation.
pub(super) fn owned_headers<'a>(headers: impl Iterator<Item = Header<'a>>) -> Option<OwnedHeaders> {
    let mut owned = None;
    for Header { name, value } in headers {
        let list = native(owned.get_or_insert_with(OwnedHeaders::new).as_borrowed());
        // SAFETY: the list is alive and ours alone, and both slices are copied by their lengths.
        // Only the list of a record that was already produced can refuse.
        unsafe {
            rd_kafka_header_add(
                list,
                name.as_ptr().cast(),
                name.len() as isize,
                value.map_or(ptr::null(), |value| value.as_ptr().cast()),
                value.map_or(0, |value| value.len() as isize),
            );
        }
    }
    owned
}

fn header_at(headers: &BorrowedHeaders, index: usize) -> Option<Header<'_>> {
    let (mut name, mut value, mut len) = (ptr::null(), ptr::null(), 0);
    // SAFETY: the list is alive. On success `name` is a C string, and `value` is null or `len`
    // bytes long. Both belong to the list, which the result borrows.
    unsafe {
        let code = rd_kafka_header_get_all(native(headers), index, &mut name, &mut value, &mut len);
        (!code.is_error()).then(|| Header {
            name: CStr::from_ptr(name).to_bytes(),
            value: (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), len)),
        })
    }
}

/// rdkafka makes a `&BorrowedHeaders` by casting the native pointer. This casts it back.
pub(super) fn native(headers: &BorrowedHeaders) -> *mut RDKafkaHeaders {
    ptr::from_ref(headers).cast_mut().cast()
}
