use std::error::Error as StdError;
use std::ffi::CString;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::{Client, ClientContext, OAuthToken};
use rdkafka::config::RDKafkaLogLevel as Level;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{IsError, KafkaError, RDKafkaErrorCode};
use rdkafka::util::millis_to_epoch;
use tracing::{debug, error, info, warn};

use crate::properties::TokenProvider;
use crate::{Error, Result};

/// librdkafka repeats an error at every reconnection, which can be many times a second.
const WARN_EVERY: Duration = Duration::from_secs(10);

/// What every client has in common: logs go to `tracing`, and tokens come from the provider.
pub struct Context<T = ()> {
    /// What this client's callbacks need.
    pub state: T,
    tokens: Option<TokenProvider>,
    last_error: Mutex<Option<String>>,
    warned_at: Mutex<Option<Instant>>,
}

impl<T: Send + Sync> Context<T> {
    pub(super) fn new(tokens: Option<TokenProvider>, state: T) -> Self {
        Self {
            state,
            tokens,
            last_error: Mutex::new(None),
            warned_at: Mutex::new(None),
        }
    }

    fn may_warn(&self, now: Instant) -> bool {
        let mut warned_at = self.warned_at.lock();
        let is_due = warned_at.is_none_or(|at| now.duration_since(at) >= WARN_EVERY);
        if is_due {
            *warned_at = Some(now);
        }
        is_due
    }

    /// The latest trouble with the connection, in librdkafka's words. It explains a timeout.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// The same, once.
    pub(crate) fn take_error(&self) -> Option<String> {
        self.last_error.lock().take()
    }

    /// Gives `client` a token now, if it signs in with one.
    ///
    /// librdkafka asks for tokens only while it is polled. Call this before a blocking request on
    /// a client that is not, such as an admin client.
    ///
    /// # Errors
    /// [`Error::Setting`] if the provider fails or its token is refused.
    #[allow(unsafe_code)]
    pub fn sign_in(client: &Client<Self>) -> Result<()> {
        if client.context().tokens.is_none() {
            return Ok(());
        }
        let refused = |reason: &str| Error::setting("oauth_bearer", reason);
        let token = client.context().generate_oauth_token(None);
        let token = token.map_err(|cause| refused(&cause.to_string()))?;
        let text = |text| CString::new(text).map_err(|_| refused("the token holds a NUL byte"));
        let (value, principal) = (text(token.token)?, text(token.principal_name)?);
        let mut detail = [0; 256];
        // SAFETY: the client is alive, both strings end in NUL and are copied, there are no
        // extensions, and `detail` has the stated length.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                value.as_ptr(),
                token.lifetime_ms,
                principal.as_ptr(),
                std::ptr::null_mut(),
                0,
                detail.as_mut_ptr(),
                detail.len(),
            )
        };
        if code.is_error() {
            Err(refused("the token is malformed or has expired"))
        } else {
            Ok(())
        }
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: Level, facility: &str, line: &str) {
        let line = OneLine(line);
        match level {
            // One `Connection` serves consumers and producers, and each ignores the other's part.
            _ if facility == "CONFWARN" && line.0.contains("will be ignored by this") => {
                debug!(target: "librdkafka", facility, "{line}");
            }
            // A failed connection is retried, and also reported through `error` below.
            _ if facility == "FAIL" => debug!(target: "librdkafka", facility, "{line}"),
            // Any rebalance can fence a transaction, which is then aborted and done again.
            Level::Error if facility == "TXNERR" && line.0.contains("ILLEGAL_GENERATION") => {
                info!(target: "librdkafka", facility, "{line}");
            }
            Level::Emerg | Level::Alert | Level::Critical | Level::Error => {
                error!(target: "librdkafka", facility, "{line}");
            }
            Level::Warning => warn!(target: "librdkafka", facility, "{line}"),
            Level::Notice | Level::Info => info!(target: "librdkafka", facility, "{line}"),
            Level::Debug => debug!(target: "librdkafka", facility, "{line}"),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let reason = OneLine(reason);
        // Neither says anything new, and the first would hide why the brokers are down.
        if let Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF) =
            error.rdkafka_error_code()
        {
            return debug!(target: "librdkafka", "{reason}");
        }
        if self.may_warn(Instant::now()) {
            warn!(target: "librdkafka", "{reason}");
        } else {
            debug!(target: "librdkafka", "{reason}");
        }
        *self.last_error.lock() = Some(reason.to_string());
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn StdError>> {
        let provider = self
            .tokens
            .as_ref()
            .ok_or("no token provider: use Sasl::oauth_bearer")?;
        let token = catch_unwind(AssertUnwindSafe(|| provider()))
            .map_err(|_| "the token provider panicked")?
            .map_err(|cause| format!("the token provider failed: {cause}"))?;
        Ok(OAuthToken {
            token: token.value,
            principal_name: token.principal,
            lifetime_ms: millis_to_epoch(token.expires),
        })
    }
}

impl ConsumerContext for Context {}

impl<T> fmt::Debug for Context<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

/// Escapes control characters: librdkafka's lines quote what brokers and users wrote.
struct OneLine<'a>(&'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() {
                write!(f, "{}", c.escape_default())
            } else {
                write!(f, "{c}")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_errors_warns_once_in_ten_seconds() {
        let (context, start) = (Context::new(None, ()), Instant::now());
        let warned = (0..25).filter(|&at| context.may_warn(start + Duration::from_secs(at)));
        assert!(warned.eq([0, 10, 20]));
    }
}
