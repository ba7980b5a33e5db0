//! An embedded scheduler for millions of delayed records.
