//! Joins that take long: a large db, little CPU, or steady writes.
