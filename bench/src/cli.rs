//! The command line.

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand};

use crate::frame::{Options, Results, Suite};
use crate::{demo, report, soak, wide};

/// Measures Tourbillon against its targets and its peers.
///
/// With no command, it schedules two million records through the real log on the real clock,
/// checks each one that comes back, and shows how late they were. The runs that need rivals or
/// Kafka are built with `--features peers`.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    demo: demo::Settings,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// The wheel and the scheduler, side by side with their rivals
    #[cfg_attr(not(feature = "peers"), command(hide = true))]
    Peers,
    /// The consumer and the producer on a real broker, beside plain rdkafka clients
    #[cfg(feature = "peers")]
    Kafka(crate::cluster::ClusterArgs),
    /// The relay as a black box on a real broker, beside a bare hop and bare transactions
    #[cfg(feature = "peers")]
    Relay(crate::relay::Args),
    /// Every way into the log and the scheduler, on unusual shapes
    Wide,
    /// The scheduler under steady churn, to see that nothing keeps growing
    Soak(soak::Settings),
    /// Does every run but the soak, and writes one HTML page
    Report(report::Settings),
    /// Prints the targets of saved results as a Markdown table
    Table(report::Table),
}

impl Cli {
    /// Does what the command line asks.
    ///
    /// # Errors
    /// If a run fails, or `--check` is given and a target is missed.
    pub fn run(self) -> Result<()> {
        ensure!(
            self.command.is_none() || self.demo == defaults()?,
            "the options of the default run do not apply to a command; see --help"
        );
        let mut suite = Suite::new(self.options);
        let outcome = match self.command {
            None => suite.run("", |suite| demo::run(suite, &self.demo)),
            Some(command) => command.run(&mut suite),
        };
        suite.finish(outcome)
    }
}

impl Command {
    fn run(self, suite: &mut Suite) -> Result<()> {
        match self {
            #[cfg(feature = "peers")]
            Self::Peers => suite.run("peers", crate::peers::run),
            #[cfg(not(feature = "peers"))]
            Self::Peers => anyhow::bail!("the rivals are not built; give cargo `--features peers`"),
            #[cfg(feature = "peers")]
            Self::Kafka(args) => suite.run("kafka", |suite| crate::kafka::run(suite, &args)),
            #[cfg(feature = "peers")]
            Self::Relay(args) => suite.run("relay", |suite| crate::relay::run(suite, &args)),
            Self::Wide => suite.run("wide", wide::run),
            Self::Soak(settings) => suite.run("soak", |suite| soak::run(suite, &settings)),
            Self::Report(settings) if settings.from.is_empty() => {
                // A place that cannot be written is better found before the runs than after.
                settings.save(suite.results())?;
                let outcome = everything(suite);
                settings.save(suite.results()).and(outcome)
            }
            Self::Report(settings) => {
                let saved = Results::load(&settings.from)?;
                settings.save(&saved)?;
                suite.judge(&saved)
            }
            Self::Table(table) => {
                let saved = Results::load(&table.from)?;
                table.print(&saved)?;
                suite.judge(&saved)
            }
        }
    }
}

/// Every run that is built and has what it needs, with its default settings.
fn everything(suite: &mut Suite) -> Result<()> {
    suite.run("", |suite| demo::run(suite, &defaults()?))?;
    #[cfg(feature = "peers")]
    Command::Peers.run(suite)?;
    #[cfg(feature = "peers")]
    if std::env::var_os("KAFKA_BROKERS").is_some() {
        Command::Kafka(defaults()?).run(suite)?;
        Command::Relay(defaults()?).run(suite)?;
    }
    Command::Wide.run(suite)
}

/// The settings that no flags give.
fn defaults<T: Args>() -> Result<T> {
    let command = T::augment_args(clap::Command::default());
    Ok(T::from_arg_matches(&command.try_get_matches_from([""])?)?)
}
