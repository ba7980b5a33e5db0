//! librdkafka's properties: one spelling for each, and no secret in a log.

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use crate::Token;

/// librdkafka's second names for properties, and the name used here. Without this a rule about
/// one name could be undone through the other.
const ALIASES: [(&str, &str); 10] = [
    ("auto.commit.enable", "enable.auto.commit"),
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("message.send.max.retries", "retries"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

pub(crate) type TokenProvider =
    Arc<dyn Fn() -> Result<Token, Box<dyn StdError + Send + Sync>> + Send + Sync>;

/// librdkafka properties under one spelling each, and what cannot be said as a property.
#[derive(Clone, Default)]
pub(crate) struct Properties {
    pub values: BTreeMap<String, String>,
    pub tls: bool,
    pub sasl: bool,
    pub tokens: Option<TokenProvider>,
}

impl Properties {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        let name = property_name(name);
        let value = match name.as_str() {
            // librdkafka compares this one exactly.
            "sasl.mechanism" => value.trim().to_ascii_uppercase(),
            // A space can be part of a secret.
            name if name.ends_with("password") || name.ends_with("secret") => value.to_owned(),
            _ => value.trim().to_owned(),
        };
        self.values.insert(name, value);
        self
    }
}

/// Shows only the values known to be harmless: any other could be a secret under a misspelt name.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: [&str; 4] = [
            "bootstrap.servers",
            "client.id",
            "sasl.mechanism",
            "security.protocol",
        ];
        let entries = self.values.iter().map(|(name, value)| {
            (
                name,
                if SHOWN.contains(&name.as_str()) {
                    value.as_str()
                } else {
                    "<hidden>"
                },
            )
        });
        f.debug_map().entries(entries).finish()
    }
}

/// The one spelling of a property's name.
pub(crate) fn property_name(typed: &str) -> String {
    let name = typed.trim().to_ascii_lowercase();
    // librdkafka takes a topic's properties with this prefix too.
    let name = match name.strip_prefix("topic.") {
        Some(rest) if !rest.starts_with("metadata.") && rest != "blacklist" => rest,
        _ => &name,
    };
    ALIASES
        .iter()
        .find(|(alias, _)| *alias == name)
        .map_or(name, |(_, name)| name)
        .to_owned()
}
