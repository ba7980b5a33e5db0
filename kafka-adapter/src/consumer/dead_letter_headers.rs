//! The headers that a dead letter ends with. They are Spring Kafka's, so existing tools read them.

/// The topic that the record came from, as UTF-8.
pub const TOPIC: &str = "kafka_dlt-original-topic";
/// Its partition, as a big-endian `i32`.
pub const PARTITION: &str = "kafka_dlt-original-partition";
/// Its offset, as a big-endian `i64`.
pub const OFFSET: &str = "kafka_dlt-original-offset";
/// Its timestamp in milliseconds, as a big-endian `i64`. It is -1 if there was none.
pub const TIMESTAMP: &str = "kafka_dlt-original-timestamp";
/// The group that gave up on it, as UTF-8.
pub const GROUP: &str = "kafka_dlt-original-consumer-group";
/// The handler's last error, as at most 1 KiB of UTF-8.
pub const CAUSE: &str = "kafka_dlt-exception-message";

/// All of the above.
pub const ALL: [&str; 6] = [TOPIC, PARTITION, OFFSET, TIMESTAMP, GROUP, CAUSE];
