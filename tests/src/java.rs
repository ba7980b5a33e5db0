use std::env;
use std::process::Command;

/// Trades peak speed for a quick start and little CPU.
pub(crate) const LIGHT_JVM: [&str; 3] = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

/// A command that runs a class of Kafka's, such as `org.apache.kafka.tools.ConsoleProducer`, or a
/// `.java` file that uses its clients.
pub fn java(class: &str) -> Command {
    let mut command = Command::new("java");
    command.args(LIGHT_JVM).args(["-cp", &class_path(), class]);
    command
}

pub(crate) fn class_path() -> String {
    env::var("KAFKA_JARS").expect("KAFKA_JARS is not set: run tests/kafka.sh") + "/*"
}

/// Runs a tool to its end, and shows what it printed if it fails.
pub(crate) fn run(command: &mut Command) {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
