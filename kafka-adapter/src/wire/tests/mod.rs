mod durations;
mod headers;
mod properties;
mod times;

/// 2030-01-31T09:00:00Z.
const NINE_US: u64 = 1_896_080_400_000_000;
