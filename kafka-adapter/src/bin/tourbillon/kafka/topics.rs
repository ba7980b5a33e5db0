//! The flags that name the relay's topics.

use tourbillon_kafka::Connection;
use tourbillon_kafka::relay::Config;

use crate::command_line::topic;

pub const DEFAULT_INPUT: &str = "timebridge";
/// What to do when one of these topics is missing.
pub const RELAY_CREATES_IT: &str = "check --kafka-topic, or start the relay, which creates it";

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct InputArgs {
    /// The relay's input topic
    #[arg(long, env, value_name = "TOPIC", default_value = DEFAULT_INPUT, value_parser = topic)]
    pub kafka_topic: String,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct StateArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// The compacted topic that holds pending records [default: the input's name + -state]
    #[arg(long, env, value_name = "TOPIC", value_parser = topic)]
    pub kafka_state_topic: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct TopicArgs {
    #[command(flatten)]
    state: StateArgs,
    /// Where undeliverable records go [default: the input's name + -errors]
    #[arg(long, env, value_name = "TOPIC", value_parser = topic)]
    kafka_error_topic: Option<String>,
}

impl StateArgs {
    /// A relay on these topics, with the defaults for all else.
    pub fn config(&self, connection: Connection) -> Config {
        let defaults = Config::new(connection, &self.input.kafka_topic);
        Config {
            state_topic: self
                .kafka_state_topic
                .clone()
                .unwrap_or(defaults.state_topic),
            ..defaults
        }
    }
}

impl TopicArgs {
    /// As [`StateArgs::config`].
    pub fn config(&self, connection: Connection) -> Config {
        let defaults = self.state.config(connection);
        Config {
            error_topic: self
                .kafka_error_topic
                .clone()
                .unwrap_or(defaults.error_topic),
            ..defaults
        }
    }
}
