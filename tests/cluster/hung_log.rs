//! A log pipe that nobody reads.
