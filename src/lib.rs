//! PID 1 for etcd containers. These modules are not a public API; `docs/architecture.md` maps them.

// The futures of a start are nested deeper than the default allows.
#![recursion_limit = "256"]

/// Marks a safety rule of `protocol`. Here it is just the first expression. The model has its own macro of this name,
/// which can put the second in its place, to show that the rule is needed.
macro_rules! rule {
    ($name:ident, $with:expr, without: $without:expr) => {
        $with
    };
}

mod backup;
pub mod cli;
pub mod config;
mod context;
mod etcd;
mod health;
mod net;
mod peers;
mod process;
pub mod protocol;
mod recovery;
mod supervisor;
mod tasks;
mod util;
mod volume;

pub use etcd::Db;
