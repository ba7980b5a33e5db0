//! A memory-mapped, segmented, checksummed write-ahead log.
