//! The command line.

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::frame::{Options, Suite};

/// Measures Tourbillon against its targets and its peers.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// What this machine allows: a bare timed wait, and a bare write and sync
    Bare,
    /// The wheel and the scheduler, side by side with their rivals
    #[cfg(feature = "peers")]
    Peers,
}

impl Cli {
    /// Does what the command line asks.
    ///
    /// # Errors
    /// If a run fails, or `--check` is given and a target is missed.
    pub fn run(self) -> Result<()> {
        let mut suite = Suite::new(self.options);
        let outcome = match self.command {
            Command::Bare => suite.run("bare", crate::bare::run),
            #[cfg(feature = "peers")]
            Command::Peers => suite.run("peers", crate::peers::run),
        };
        suite.finish(outcome)
    }
}
