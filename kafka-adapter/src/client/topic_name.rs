//! Kafka's rules for the name of a topic.

use crate::{Error, Result};

/// Checks a topic's name by Kafka's rules.
///
/// # Errors
/// [`Error::TopicName`] if no topic can have it.
pub fn check_topic(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-');
    if (1..=249).contains(&name.len()) && name.bytes().all(allowed) && name != "." && name != ".." {
        Ok(())
    } else {
        Err(Error::TopicName(name.chars().take(250).collect()))
    }
}
