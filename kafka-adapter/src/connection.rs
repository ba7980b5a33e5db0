//! Where Kafka is, and how to encrypt and sign in.

use std::error::Error as StdError;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::properties::{Properties, property_name};

/// Where Kafka is and how to sign in. One value serves any number of clients.
///
/// ```
/// use tourbillon_kafka::{Connection, Sasl, Tls};
///
/// let connection = Connection::new("kafka-1:9093,kafka-2:9093")
///     .tls(Tls::new().ca_file("ca.pem"))
///     .sasl(Sasl::scram_sha_512("billing", "password"))
///     .set("compression.type", "zstd");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub(crate) properties: Properties,
}

/// How to encrypt the connection. The broker's certificate and host name are verified.
#[derive(Clone, Debug, Default)]
pub struct Tls(Properties);

/// How to sign in. Add [`Tls`] unless the network is trusted.
#[derive(Clone, Debug)]
pub struct Sasl(Properties);

/// An OAUTHBEARER token. A new one is asked for when 80% of its life has passed.
#[derive(Clone)]
pub struct Token {
    /// The token as the broker expects it, usually a JWT.
    pub value: String,
    /// Who it stands for.
    pub principal: String,
    /// When it expires.
    pub expires: SystemTime,
}

impl Connection {
    /// Connects in plain text through these `host:port` pairs, separated by commas or spaces.
    pub fn new(brokers: impl AsRef<str>) -> Self {
        let brokers = brokers
            .as_ref()
            .split(|c: char| c == ',' || c.is_whitespace());
        let brokers: Vec<_> = brokers.filter(|broker| !broker.is_empty()).collect();
        Self::default().set("bootstrap.servers", brokers.join(","))
    }

    /// Encrypts the connection.
    #[must_use]
    pub fn tls(mut self, tls: Tls) -> Self {
        self.properties.values.extend(tls.0.values);
        self.properties.tls = true;
        self
    }

    /// Signs in.
    #[must_use]
    pub fn sasl(mut self, sasl: Sasl) -> Self {
        self.properties.values.extend(sasl.0.values);
        self.properties.sasl = true;
        self.properties.tokens = sasl.0.tokens;
        self
    }

    /// Sets any librdkafka property. A client refuses to start if the property is unknown or
    /// would break one of its guarantees.
    #[must_use]
    pub fn set(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.properties = self.properties.with(name.as_ref(), value.as_ref());
        self
    }

    /// The value given for a property, under any of its names.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties
            .values
            .get(&property_name(name))
            .map(String::as_str)
    }
}

impl Tls {
    /// Trusts the system's certificate authorities.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the authorities in this PEM file instead.
    #[must_use]
    pub fn ca_file(self, path: impl AsRef<Path>) -> Self {
        self.with_path("ssl.ca.location", path.as_ref())
    }

    /// Presents a client certificate. Both files are PEM.
    #[must_use]
    pub fn identity(self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        self.with_path("ssl.certificate.location", certificate.as_ref())
            .with_path("ssl.key.location", key.as_ref())
    }

    fn with_path(self, name: &str, path: &Path) -> Self {
        Self(self.0.with(name, &path.to_string_lossy()))
    }
}

impl Sasl {
    /// PLAIN, which sends the password as it is.
    pub fn plain(username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        Self::password("PLAIN", username.as_ref(), password.as_ref())
    }

    /// SCRAM-SHA-256.
    pub fn scram_sha_256(username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        Self::password("SCRAM-SHA-256", username.as_ref(), password.as_ref())
    }

    /// SCRAM-SHA-512.
    pub fn scram_sha_512(username: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        Self::password("SCRAM-SHA-512", username.as_ref(), password.as_ref())
    }

    /// OAUTHBEARER. `provider` runs on the client's thread whenever a token is needed, and again
    /// ten seconds after it fails. Its errors are logged, so they must not hold secrets.
    pub fn oauth_bearer(
        provider: impl Fn() -> Result<Token, Box<dyn StdError + Send + Sync>> + Send + Sync + 'static,
    ) -> Self {
        let properties = Properties {
            tokens: Some(Arc::new(provider)),
            ..Properties::default()
        };
        Self(properties.with("sasl.mechanism", "OAUTHBEARER"))
    }

    fn password(mechanism: &str, username: &str, password: &str) -> Self {
        let properties = Properties::default().with("sasl.mechanism", mechanism);
        Self(
            properties
                .with("sasl.username", username)
                .with("sasl.password", password),
        )
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token")
            .field("principal", &self.principal)
            .field("expires", &self.expires)
            .finish_non_exhaustive()
    }
}
