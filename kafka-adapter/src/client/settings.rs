use std::fmt;

use rdkafka::ClientConfig;
use rdkafka::config::FromClientConfigAndContext;

use super::Context;
use crate::properties::{Properties, property_name};
use crate::{Connection, Error, Result};

/// The properties of one client: the user's [`Connection`] under that client's rules.
#[derive(Clone)]
pub struct Settings(Properties);

impl Settings {
    /// Starts from what the user asked for.
    ///
    /// # Errors
    /// [`Error::Setting`] if there is no broker, or the security settings contradict each other.
    pub fn new(connection: &Connection) -> Result<Self> {
        let settings = Self(connection.properties.clone());
        if settings.get("bootstrap.servers").is_none_or(str::is_empty) {
            return Err(Error::setting(
                "bootstrap.servers",
                "name a broker, as host:port",
            ));
        }
        let settings = settings.default("client.id", "tourbillon").secured()?;
        settings.check_schemes()?;
        Ok(settings)
    }

    pub(crate) fn brokers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// The value so far.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.values.get(&property_name(name)).map(String::as_str)
    }

    /// Sets a property unless the user did.
    #[must_use]
    pub fn default(mut self, name: &str, value: impl ToString) -> Self {
        self.0
            .values
            .entry(property_name(name))
            .or_insert_with(|| value.to_string());
        self
    }

    /// Sets a property over the user's value, which was meant for another client.
    #[must_use]
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        self.0.values.insert(property_name(name), value.to_string());
        self
    }

    /// Drops the user's value, which was meant for another client.
    #[must_use]
    pub fn remove(mut self, name: &str) -> Self {
        self.0.values.remove(&property_name(name));
        self
    }

    /// Sets a property that a guarantee rests on.
    ///
    /// # Errors
    /// [`Error::Setting`] with `reason` if the user gave it another value.
    pub fn require(self, name: &str, value: impl ToString, reason: &str) -> Result<Self> {
        let value = value.to_string();
        let agrees = |given: &str| {
            given.eq_ignore_ascii_case(&value)
                || matches!(
                    (given, &*value),
                    ("-1", "all") | ("1", "true") | ("0", "false")
                )
        };
        if self.get(name).is_none_or(agrees) {
            Ok(self.set(name, value))
        } else {
            Err(Error::setting(
                name,
                format!("{reason}; leave it unset or set it to {value}"),
            ))
        }
    }

    /// Keeps the user from setting a property.
    ///
    /// # Errors
    /// [`Error::Setting`] with `reason` if the user set it.
    pub fn forbid(self, name: &str, reason: &str) -> Result<Self> {
        match self.get(name) {
            None => Ok(self),
            Some(_) => Err(Error::setting(name, format!("{reason}; leave it unset"))),
        }
    }

    /// Creates an rdkafka client whose [`Context`] carries `state`.
    ///
    /// # Errors
    /// [`Error::Setting`] or [`Error::Kafka`] if librdkafka refuses the properties.
    pub fn create<C, T>(&self, state: T) -> Result<C>
    where
        C: FromClientConfigAndContext<Context<T>>,
        T: Send + Sync,
    {
        let has_nul =
            |(name, value): &(&String, &String)| name.contains('\0') || value.contains('\0');
        if let Some((name, _)) = self.0.values.iter().find(has_nul) {
            return Err(Error::setting(name, "it holds a NUL byte; remove it"));
        }
        let config: ClientConfig = self.0.values.clone().into_iter().collect();
        config
            .create_with_context(Context::new(self.0.tokens.clone(), state))
            .map_err(|cause| Error::kafka("create a Kafka client", cause))
    }

    /// librdkafka would pass over such a broker, and then wait for ever with none.
    fn check_schemes(&self) -> Result<()> {
        let protocol = self.get("security.protocol").unwrap_or_default();
        let mut urls = (self.brokers().split(',')).filter_map(|url| url.trim().split_once("://"));
        match urls.find(|(scheme, _)| !scheme.eq_ignore_ascii_case(protocol)) {
            None => Ok(()),
            Some((scheme, _)) => Err(Error::setting(
                "bootstrap.servers",
                format!(
                    "the scheme {scheme:?} is not the protocol, {protocol:?}; give host:port alone"
                ),
            )),
        }
    }

    /// Picks the protocol from what was asked for, so that no TLS or SASL setting goes unused.
    fn secured(self) -> Result<Self> {
        let mentions = |prefix| self.0.values.keys().any(|name| name.starts_with(prefix));
        let (tls, sasl, has_ca) = (
            self.0.tls || mentions("ssl."),
            mentions("sasl."),
            mentions("ssl.ca"),
        );
        let protocol = match self.get("security.protocol") {
            Some(given) => given.to_ascii_lowercase(),
            None if sasl && tls => "sasl_ssl".into(),
            None if sasl => "sasl_plaintext".into(),
            None if tls => "ssl".into(),
            None => "plaintext".into(),
        };
        if self.0.tls && !protocol.ends_with("ssl") {
            let reason = "it turns off the TLS that was asked for; leave it unset";
            return Err(Error::setting("security.protocol", reason));
        }
        if self.0.sasl && !protocol.starts_with("sasl") {
            let reason = "it turns off the SASL that was asked for; leave it unset";
            return Err(Error::setting("security.protocol", reason));
        }
        // A vendored OpenSSL does not know where this system keeps its authorities.
        let probe = protocol.ends_with("ssl") && !has_ca;
        let settings = self.set("security.protocol", protocol);
        Ok(if probe {
            settings.set("ssl.ca.location", "probe")
        } else {
            settings
        })
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::client::Sender;
    use crate::{Sasl, Tls};

    fn connection() -> Connection {
        Connection::new("broker.invalid:9092")
    }

    #[test]
    fn a_required_property_cannot_be_changed_under_another_spelling() {
        let require = |name, value| {
            Settings::new(&connection().set(name, value))?.require("acks", "all", "it loses data")
        };
        for name in [
            "acks",
            " ACKS ",
            "request.required.acks",
            "topic.request.required.acks",
        ] {
            assert_eq!(
                require(name, "1").unwrap_err().to_string(),
                r#"setting "acks" is refused: it loses data; leave it unset or set it to all"#
            );
            assert!(require(name, " -1\r\n").is_ok());
        }
    }

    #[test]
    fn the_protocol_follows_what_was_asked_for() {
        let sasl = || Sasl::plain("user", "password");
        for (connection, protocol) in [
            (connection(), "plaintext"),
            (connection().tls(Tls::new()), "ssl"),
            (connection().set("ssl.ca.location", "ca.pem"), "ssl"),
            (connection().sasl(sasl()), "sasl_plaintext"),
            (connection().sasl(sasl()).tls(Tls::new()), "sasl_ssl"),
            (
                connection()
                    .sasl(sasl())
                    .set("security.protocol", "SASL_SSL"),
                "sasl_ssl",
            ),
        ] {
            let settings = Settings::new(&connection).unwrap();
            assert_eq!(settings.get("security.protocol"), Some(protocol));
        }
        let downgraded = connection()
            .tls(Tls::new())
            .set("security.protocol", "plaintext");
        assert!(Settings::new(&downgraded).is_err());
    }

    #[test]
    fn brokers_are_read_as_people_type_them() {
        let typed = Connection::new(" a:1, b:2\r\nc:3,");
        assert_eq!(typed.get("metadata.broker.list"), Some("a:1,b:2,c:3"));
        assert!(Settings::new(&Connection::new(" ,")).is_err());
    }

    #[test]
    fn settings_that_librdkafka_would_ignore_or_not_name_are_refused_by_name() {
        let signed_in = |password| connection().sasl(Sasl::plain("user", password));
        let plain = |protocol| signed_in("password").set("security.protocol", protocol);
        for (connection, named) in [
            (plain("plaintext"), "security.protocol"),
            (plain("SSL"), "security.protocol"),
            (signed_in("pass\0word"), "sasl.password"),
            (
                Connection::new("a.invalid:1,http://b.invalid:2"),
                "bootstrap.servers",
            ),
            (Connection::new("SSL://a.invalid:1"), "bootstrap.servers"),
        ] {
            let created = Settings::new(&connection).and_then(|it| Sender::new(&it, || {}));
            assert_matches!(&created, Err(Error::Setting { name, .. }) if name == named);
        }
        assert!(Settings::new(&Connection::new("PLAINTEXT://a.invalid:1")).is_ok());
    }

    #[test]
    fn secrets_stay_out_of_debug_and_errors() {
        let connection = connection()
            .sasl(Sasl::plain("user", "hunter2"))
            .set("sasl.pasword", "hunter2");
        let settings = Settings::new(&connection).unwrap();
        let error = Sender::new(&settings, || {}).unwrap_err();
        assert!(error.to_string().contains("sasl.pasword"));
        assert!(!format!("{connection:?} {settings:?} {error} {error:?}").contains("hunter2"));
    }
}
