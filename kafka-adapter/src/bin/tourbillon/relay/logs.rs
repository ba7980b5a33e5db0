//! The relay's log, on standard error.

use std::io;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt as _;
use tracing_subscriber::fmt::format;

use crate::command_line::choice;
use crate::terminal::Escaped;

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub struct Logs {
    /// The least important messages to log
    #[arg(long, env, value_name = "LEVEL", default_value = "info")]
    #[arg(ignore_case = true, value_parser = choice::<Level>())]
    log_level: Level,
    /// Lines for people, or one JSON object a line
    #[arg(long, env, value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true, value_parser = choice::<Format>())]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Trace,
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logs {
    pub fn start(&self) {
        let level = match self.log_level {
            Level::Trace => LevelFilter::TRACE,
            Level::Debug => LevelFilter::DEBUG,
            Level::Info => LevelFilter::INFO,
            Level::Warn => LevelFilter::WARN,
            Level::Error => LevelFilter::ERROR,
        };
        let builder = tracing_subscriber::fmt()
            .with_max_level(level)
            .with_target(false)
            // Reporting a failed write to a closed standard error would panic.
            .log_internal_errors(false)
            .with_writer(io::stderr);
        // Escaping every field here means that no message can forge a line.
        let escaped_fields = format::debug_fn(|writer, field, value| {
            if field.name() != "message" {
                write!(writer, "{field}=")?;
            }
            write!(writer, "{}", Escaped(format!("{value:?}").as_bytes()))
        });
        match self.log_format {
            Format::Text => builder.fmt_fields(escaped_fields.delimited(" ")).init(),
            Format::Json => builder.json().flatten_event(true).init(),
        }
    }
}
