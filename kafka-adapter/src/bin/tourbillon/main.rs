//! The `tourbillon` command: the relay, and the tools that work beside it.

mod cancel;
mod command_line;
mod inspect;
mod json;
mod kafka;
mod list;
mod relay;
mod replay;
mod send;
mod table;
mod terminal;

use std::fmt;
use std::io::Write as _;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory as _;
use rdkafka::error::KafkaError;
use tourbillon_kafka::Error;

use command_line::{Command, CommandLine};
use terminal::Escaped;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A mistake in the arguments, settings or input, found before anything was changed.
#[derive(Debug)]
struct Misuse(String);

impl fmt::Display for Misuse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}

fn main() -> ExitCode {
    let Err(error) = run(CommandLine::read().command) else {
        return ExitCode::SUCCESS;
    };
    if terminal::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    // Only the relay keeps a log, and its last words belong there, in the log's format.
    if tracing::dispatcher::has_been_set() {
        tracing::error!("{message}");
    } else {
        terminal::note(format_args!("error: {}", Escaped(message.as_bytes())));
    }
    let is_setting = matches!(
        error.downcast_ref(),
        Some(
            Error::Setting { .. }
                | Error::Kafka {
                    cause: KafkaError::ClientCreation(_),
                    ..
                }
        )
    );
    if is_setting || error.is::<Misuse>() {
        ExitCode::from(2)
    } else {
        ExitCode::FAILURE
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Relay(relay) => relay.run(),
        Command::Send(send) => send.run(),
        Command::Cancel(cancel) => cancel.run(),
        Command::List(list) => list.run(),
        Command::Replay(replay) => replay.run(),
        Command::Inspect(inspect) => inspect.run(),
        Command::Version => {
            let (_, librdkafka) = rdkafka::util::get_rdkafka_version();
            let version = env!("CARGO_PKG_VERSION");
            terminal::print(format_args!(
                "tourbillon {version} (librdkafka {librdkafka})"
            ))
        }
        Command::Completions { shell } => {
            // The generator panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut CommandLine::command(),
                "tourbillon",
                &mut script,
            );
            let mut out = terminal::stdout();
            out.write_all(&script)?;
            Ok(out.flush()?)
        }
    }
}
