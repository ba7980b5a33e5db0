//! How long the relay waits. The simulator's stand-in for the driver waits as long.

use std::time::Duration;

/// A dead instance's open transaction holds up its successor, and the readers of its destinations.
/// Brokers look for expired ones every 10 s, so this keeps a failover within 15 s.
pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(5);

/// How long rounds in flight are awaited before a revocation, if they are not transactions.
pub const SETTLE_BEFORE_REVOKE: Duration = Duration::from_millis(500);

/// How long rounds in flight are awaited before a stop.
pub const SETTLE_BEFORE_STOP: Duration = Duration::from_millis(2500);
