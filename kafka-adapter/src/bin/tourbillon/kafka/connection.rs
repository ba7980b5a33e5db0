//! The settings that say where Kafka is and how to sign in.

use std::fs;
use std::path::{Path, PathBuf};

use tourbillon_kafka::Connection;

use crate::Misuse;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct ConnectionArgs {
    /// Brokers, separated by commas [default: localhost:9092]
    #[arg(long, env, value_name = "HOST:PORT")]
    kafka_brokers: Option<String>,
    /// PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL [default: PLAINTEXT]
    #[arg(long, env, value_name = "PROTOCOL")]
    kafka_security_protocol: Option<String>,
    /// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 [default: PLAIN]
    #[arg(long, env, value_name = "MECHANISM")]
    kafka_sasl_mechanism: Option<String>,
    /// The SASL user
    #[arg(long, env, value_name = "NAME")]
    kafka_username: Option<String>,
    /// The SASL password; other users can see a flag, so prefer the variable or a file
    #[arg(long, env, value_name = "PASSWORD", allow_hyphen_values = true)]
    kafka_password: Option<String>,
    /// A file that holds the SASL password
    #[arg(long, env, value_name = "FILE", conflicts_with = "kafka_password")]
    kafka_password_file: Option<PathBuf>,
    /// A file of librdkafka properties, one name=value a line
    #[arg(long, env, value_name = "FILE")]
    kafka_config_file: Option<PathBuf>,
    /// A librdkafka property, over any other setting; may be repeated
    #[arg(short = 'X', value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

impl ConnectionArgs {
    /// `-X` beats the named settings, which beat the file, which beats the defaults.
    pub fn resolve(&self) -> Result<Connection, Misuse> {
        let mut connection =
            Connection::new("localhost:9092").set("security.protocol", "PLAINTEXT");
        if let Some(path) = &self.kafka_config_file {
            connection = with_file(connection, &read("KAFKA_CONFIG_FILE", path)?)?;
        }
        for (name, value) in self.named()? {
            if let Some(value) = value {
                connection = connection.set(name, value);
            }
        }
        for (number, property) in (1..).zip(&self.properties) {
            let (name, value) = split_property(property)
                .ok_or_else(|| Misuse(format!("-X number {number} is not name=value")))?;
            connection = connection.set(name, value);
        }
        // librdkafka's own default is Kerberos, which takes no password.
        if connection.get("sasl.username").is_some() && connection.get("sasl.mechanism").is_none() {
            connection = connection.set("sasl.mechanism", "PLAIN");
        }
        Ok(connection)
    }

    fn named(&self) -> Result<[(&str, Option<String>); 5], Misuse> {
        let brokers = self.kafka_brokers.as_ref().map(Connection::new);
        let brokers = brokers.and_then(|tidied| tidied.get("bootstrap.servers").map(Into::into));
        let password = match &self.kafka_password_file {
            Some(path) => {
                let text = read("KAFKA_PASSWORD_FILE", path)?;
                Some(text.trim_end_matches(['\r', '\n']).to_owned())
            }
            None => self.kafka_password.clone(),
        };
        Ok([
            ("bootstrap.servers", brokers),
            ("security.protocol", self.kafka_security_protocol.clone()),
            ("sasl.mechanism", self.kafka_sasl_mechanism.clone()),
            ("sasl.username", self.kafka_username.clone()),
            ("sasl.password", password),
        ])
    }
}

/// The error leaves the path out: it is the password when the two settings are mixed up.
fn read(setting: &str, path: &Path) -> Result<String, Misuse> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(Misuse(format!(
            "cannot read the file that {setting} names: {error}"
        ))),
    }
}

fn with_file(mut connection: Connection, text: &str) -> Result<Connection, Misuse> {
    for (number, line) in (1..).zip(text.lines().map(str::trim_start)) {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let (name, value) = split_property(line).ok_or_else(|| {
            Misuse(format!(
                "line {number} of KAFKA_CONFIG_FILE is not name=value"
            ))
        })?;
        connection = connection.set(name, value.trim_start());
    }
    Ok(connection)
}

/// What does not look like a name could be a secret, so it must not reach an error message.
fn split_property(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let name = name.trim();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_');
    (!name.is_empty() && name.bytes().all(is_plain)).then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unset() -> ConnectionArgs {
        ConnectionArgs {
            kafka_brokers: None,
            kafka_security_protocol: None,
            kafka_sasl_mechanism: None,
            kafka_username: None,
            kafka_password: None,
            kafka_password_file: None,
            kafka_config_file: None,
            properties: Vec::new(),
        }
    }

    fn file(text: &str) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        file
    }

    #[test]
    fn the_default_is_plain_text_on_this_machine() {
        let connection = unset().resolve().unwrap();
        assert_eq!(connection.get("bootstrap.servers"), Some("localhost:9092"));
        assert_eq!(connection.get("security.protocol"), Some("PLAINTEXT"));
        assert_eq!(connection.get("sasl.mechanism"), None);
    }

    #[test]
    fn properties_beat_named_settings_which_beat_the_file() {
        let file = file(
            "\u{feff}# comment\r\n\r\nmetadata.broker.list = file:1\r\nsasl.username=file\r\n\
             security.protocol=SSL\r\n  sasl.password = a=b#c\r\n",
        );
        let args = ConnectionArgs {
            kafka_config_file: Some(file.path().into()),
            kafka_username: Some("named".into()),
            kafka_security_protocol: Some("SASL_PLAINTEXT".into()),
            properties: vec!["security.protocol=SASL_SSL".into()],
            ..unset()
        };
        let connection = args.resolve().unwrap();
        for (name, value) in [
            ("bootstrap.servers", "file:1"),
            ("sasl.password", "a=b#c"),
            ("sasl.username", "named"),
            ("sasl.mechanism", "PLAIN"),
            ("security.protocol", "SASL_SSL"),
        ] {
            assert_eq!(connection.get(name), Some(value), "{name}");
        }
    }

    #[test]
    fn a_password_file_loses_only_its_line_ending() {
        let file = file(" pass word \r\n");
        let args = ConnectionArgs {
            kafka_password_file: Some(file.path().into()),
            ..unset()
        };
        assert_eq!(
            args.resolve().unwrap().get("sasl.password"),
            Some(" pass word ")
        );
    }

    #[test]
    fn a_malformed_line_is_named_by_its_number_alone() {
        let error = with_file(Connection::default(), "acks=all\nsasl.password: hunter2==");
        assert_eq!(
            error.unwrap_err().0,
            "line 2 of KAFKA_CONFIG_FILE is not name=value"
        );
    }
}
