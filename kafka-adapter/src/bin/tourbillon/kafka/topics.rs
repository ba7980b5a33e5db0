//! The flags that name the relay's topics.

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
