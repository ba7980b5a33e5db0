use std::fs::File;
use std::io;

use tourbillon_tests::tourbillon;

use crate::fixture::{Finish, command, silent_broker};

#[test]
fn version_names_the_release() {
    let release = concat!("tourbillon ", env!("CARGO_PKG_VERSION"));
    for spelling in ["version", "--version"] {
        assert!(tourbillon().arg(spelling).succeeds().starts_with(release));
    }
}

#[test]
fn every_help_has_examples_and_no_secret() {
    for name in [
        "",
        "relay",
        "send",
        "cancel",
        "list",
        "replay",
        "inspect",
        "completions",
    ] {
        let mut help = tourbillon();
        help.args(name.split_whitespace()).arg("--help");
        let text = help.env("KAFKA_PASSWORD", "hunter2").succeeds();
        assert!(
            text.contains("Examples:") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "Fish"] {
        let script = tourbillon().args(["completions", shell]).succeeds();
        assert!(script.contains("kafka-brokers"), "{shell}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    for arguments in ["version", "completions bash", "relay --help"] {
        let (_, unread) = io::pipe().unwrap();
        let (_, errors) = tourbillon()
            .args(arguments.split(' '))
            .stdout(unread)
            .exits(0);
        assert_eq!(errors, "");
    }
    let (_, unread) = io::pipe().unwrap();
    tourbillon()
        .args(["send", "--dry-run"])
        .stderr(unread)
        .exits(2);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure() {
    let full = File::create("/dev/full").unwrap();
    tourbillon()
        .arg("version")
        .stdout(full)
        .fails(1, "No space left");
}

#[test]
fn every_command_gives_up_on_a_silent_broker_and_names_it() {
    let (_listener, kafka) = silent_broker();
    for arguments in [
        "send --to a --after 1s --value v",
        "cancel a",
        "list",
        "replay a-dlt",
    ] {
        let cause = format!("no answer from Kafka at {} within 200ms", kafka.address());
        command(&kafka, arguments)
            .args(["--timeout", "200ms"])
            .fails(1, &cause);
    }
}

#[test]
fn no_mistake_puts_a_secret_in_an_error() {
    let (_listener, kafka) = silent_broker();
    for mistake in [
        "-X sasl.password hunter2",
        "-X sasl.password:hunter2",
        "-X sasl.pasword=hunter2",
        "--kafka-pasword=hunter2",
        "--kafka-password two hunter2",
        "--kafka-password-file hunter2",
        "--kafka-password hunter2 --kafka-password-file file",
        "--kafka-password hunter2 --kafka-security-protocol nonsense",
    ] {
        let errors = command(&kafka, &format!("list {mistake}")).fails(2, "error");
        assert!(!errors.contains("hunter2"), "{errors}");
    }
}
