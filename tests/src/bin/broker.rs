//! `broker [--full-speed] [COMMAND...]`, for `tests/kafka.sh`: starts a broker and runs the command
//! with `KAFKA_BROKERS` set. With no command it serves until it is interrupted.

use std::process::{Command, ExitCode};
use std::{env, thread};

use tourbillon_tests::Broker;

fn main() -> ExitCode {
    let mut args = env::args_os().skip(1).peekable();
    let broker = match args.next_if(|arg| arg == "--full-speed") {
        Some(_) => Broker::options().full_speed().start(),
        None => Broker::start(),
    };
    let Some(program) = args.next() else {
        println!("export KAFKA_BROKERS={}", broker.address());
        eprintln!("Kafka is running. Ctrl-C stops it.");
        loop {
            thread::park();
        }
    };
    match Command::new(&program)
        .args(args)
        .env("KAFKA_BROKERS", broker.address())
        .status()
    {
        Ok(status) => ExitCode::from(status.code().map_or(1, |code| code as u8)),
        Err(error) => {
            eprintln!("cannot run {program:?}: {error}");
            ExitCode::FAILURE
        }
    }
}
