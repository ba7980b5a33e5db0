//! A record as a person describes it, and its translation into headers.

use std::convert::Infallible;

use tourbillon_kafka::relay::Config;
use tourbillon_kafka::wire::{self, Invalid};
use tourbillon_kafka::{Header, Message};

use crate::command_line::id;

/// Bytes under another name, because clap takes a `Vec` for a repeated flag.
pub type Blob = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Draft {
    /// The destination topic
    #[arg(long, value_name = "TOPIC")]
    pub to: Option<String>,
    /// When to deliver: RFC 3339 with a zone, epoch digits, or now
    #[arg(long, value_name = "TIME", conflicts_with = "after")]
    pub at: Option<String>,
    /// How long to wait: 250ms, 5m, '1h 30m', PT5M
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub after: Option<String>,
    /// The record's key
    #[arg(long, value_parser = blob, allow_negative_numbers = true)]
    pub key: Option<Blob>,
    /// The record's value
    #[arg(long, value_parser = blob, allow_negative_numbers = true)]
    pub value: Option<Blob>,
    /// Send a null value
    #[arg(long, conflicts_with = "value")]
    pub null: bool,
    /// A name by which to cancel or replace the record; needs a key
    #[arg(long, value_parser = id)]
    pub id: Option<String>,
    /// The destination partition
    #[arg(long, value_name = "NUMBER")]
    pub partition: Option<String>,
    /// A header to deliver with the record; may be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    pub headers: Vec<(String, Option<Blob>)>,
}

impl Draft {
    pub fn has_content(&self) -> bool {
        self.value.is_some() || self.null
    }

    /// The input record, if `relay` would accept it.
    pub fn message(&self, relay: &Config) -> Result<Message, String> {
        let mut names = self.headers.iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| !wire::is_delivered(name.as_bytes())) {
            return Err(format!(
                "{name} is the relay's own header; use to, at, after, id or partition"
            ));
        }
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (&**name, value.as_deref()));
        let now_us = tourbillon::Clock::system().now_us();
        let now = now_us.to_string();
        let [to, at, after, partition] = [&self.to, &self.at, &self.after, &self.partition]
            .map(|text| text.as_deref().map(str::trim));
        let at = at.map(|at| {
            if at.eq_ignore_ascii_case("now") {
                &now
            } else {
                at
            }
        });
        let instructions = [
            (wire::TOPIC, to),
            (wire::UNTIL, at),
            (wire::FOR, after),
            (wire::PARTITION, partition),
            (wire::ID, self.id.as_deref().map(str::trim_ascii)),
        ];
        let instructions = instructions
            .into_iter()
            .filter_map(|(name, value)| Some((name, Some(value?.as_bytes()))));
        let headers = own
            .chain(instructions)
            .map(|(name, value)| (name.as_bytes(), value));
        wire::parse(headers.clone(), self.key.is_some(), now_us).map_err(in_own_words)?;
        to.and_then(|to| relay.objection_to(to))
            .map_or(Ok(()), Err)?;
        let headers = headers.map(|(name, value)| Header { name, value });
        Ok(Message::from_parts(
            self.key.as_deref(),
            self.value.as_deref(),
            headers,
        ))
    }
}

/// The person typed flags or fields, not headers.
fn in_own_words(invalid: Invalid) -> String {
    match invalid {
        Invalid::NoTime => "say when, with --at or --after".into(),
        Invalid::NoTopic => "say where, with --to".into(),
        Invalid::TimeAndDuration => "give at or after, not both".into(),
        Invalid::Time(fault) => format!("at: {fault}"),
        Invalid::Duration(fault) => format!("after: {fault}"),
        Invalid::Topic(name) => format!("to: {name} is not a topic name"),
        Invalid::Partition(text) => format!("partition: {text} is not a partition's number"),
        Invalid::IdWithoutKey => "an id needs a key, which may be the id itself".into(),
        other => other.to_string(),
    }
}

fn blob(text: &str) -> Result<Blob, Infallible> {
    Ok(text.into())
}

fn header(text: &str) -> Result<(String, Option<Blob>), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as name=value")?;
    Ok((name.trim().to_owned(), Some(value.into())))
}
