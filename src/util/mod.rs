//! Helpers that know nothing of etcd or of the init.

pub mod backoff;
pub mod blocking;
pub mod clock;
pub mod crypto;
pub mod durable;
pub mod file_error;
pub mod files;
pub mod last_known;
pub mod log_queue;
pub mod log_throttle;
pub mod progress;
#[cfg(test)]
pub mod random_input;
pub mod reserve;
pub mod small_file;
pub mod task;
pub mod units;
pub mod watched;
