//! The subcommands, and the rules that hold for all their settings.

use std::env;
use std::ffi::{OsStr, OsString};

use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, CommandFactory as _, FromArgMatches as _, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use tourbillon_kafka::wire::MAX_ID_BYTES;

use crate::{cancel, inspect, list, relay, replay, send};

/// Delayed delivery for Kafka: produce with two headers, and the record arrives on time.
#[derive(Parser)]
#[command(
    name = "tourbillon",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  tourbillon relay --dev             Try it with no Kafka
  tourbillon relay --kafka-brokers kafka:9092
  tourbillon send --to reminders --after 5m --value 'stand up'
  tourbillon list --to reminders

Exit status: 0 done, 1 failed, 2 wrong arguments, settings or input."
)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Deliver each record of the input topic at its time
    Relay(relay::Args),
    /// Schedule one record from flags, or many from JSON Lines
    Send(send::Args),
    /// Cancel pending records by id
    Cancel(cancel::Args),
    /// Show what is pending
    List(list::Args),
    /// Send an error or dead-letter topic back to where its records came from
    Replay(replay::Args),
    /// Look into a scheduler's directory, verify it or salvage it
    Inspect(inspect::Args),
    /// Print the version
    Version,
    /// Print a completion script for a shell
    #[command(after_help = "\
Examples:
  source <(tourbillon completions bash)
  tourbillon completions fish > ~/.config/fish/completions/tourbillon.fish")]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl CommandLine {
    /// Reads the arguments and the environment, or exits with the help or an error.
    pub fn read() -> Self {
        Self::command()
            .mut_subcommands(|command| command.mut_args(with_variable_rules))
            .try_get_matches()
            .and_then(|matches| Self::from_arg_matches(&matches))
            .unwrap_or_else(|error| without_secrets(error).exit())
    }
}

/// Help never shows a variable's value. A blank variable, as templates leave them, is unset.
fn with_variable_rules(arg: Arg) -> Arg {
    let value = arg.get_env().and_then(env::var_os);
    if value.is_some_and(|value| value.as_encoded_bytes().trim_ascii().is_empty()) {
        arg.env(None)
    } else if arg.get_env().is_some() {
        arg.hide_env_values(true)
    } else {
        arg
    }
}

/// In `-X sasl.password hunter2` the stray argument is the secret, so it is not repeated.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let may_hold_secret = |arg: OsString| {
        let arg = arg.to_string_lossy().to_lowercase();
        arg.contains("password") || arg.contains("secret")
    };
    let is_flag = matches!(
        error.get(ContextKind::InvalidArg),
        Some(ContextValue::String(stray)) if stray.starts_with("--")
    );
    if error.kind() == ErrorKind::UnknownArgument && !is_flag && env::args_os().any(may_hold_secret)
    {
        error.insert(
            ContextKind::InvalidArg,
            ContextValue::String("<hidden>".into()),
        );
        error.remove(ContextKind::Suggested);
    }
    error
}

/// Parses a topic's name.
pub fn topic(text: &str) -> Result<String, tourbillon_kafka::Error> {
    let name = text.trim();
    tourbillon_kafka::client::check_topic(name)?;
    Ok(name.to_owned())
}

/// Parses a record's id, trimmed as the relay trims it.
pub fn id(text: &str) -> Result<String, String> {
    let id = text.trim_ascii();
    match id.len() {
        1..=MAX_ID_BYTES => Ok(id.to_owned()),
        _ => Err(format!("an id has 1 to {MAX_ID_BYTES} bytes")),
    }
}

/// Parses one of an enum's names, with the spaces or the carriage return that files of variables
/// leave around it.
pub fn choice<T: ValueEnum + Send + Sync + 'static>() -> impl TypedValueParser<Value = T> {
    Trimmed(EnumValueParser::new())
}

#[derive(Clone)]
struct Trimmed<P>(P);

impl<P: TypedValueParser> TypedValueParser for Trimmed<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        self.0
            .parse_ref(command, arg, value.to_string_lossy().trim().as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_consistent() {
        CommandLine::command().debug_assert();
    }

    #[test]
    fn each_variable_is_its_flag_in_capitals_and_is_in_the_manual() {
        let manual = include_str!("../../../../docs/settings.md");
        let command = CommandLine::command();
        for arg in command
            .get_subcommands()
            .flat_map(|each| each.get_arguments())
        {
            if let Some(variable) = arg.get_env().and_then(|name| name.to_str()) {
                let flag = variable.to_lowercase().replace('_', "-");
                assert_eq!(arg.get_long(), Some(&*flag));
                assert!(manual.contains(&format!("| `{variable}` |")), "{variable}");
            }
        }
    }
}
