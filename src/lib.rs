//! PID 1 for etcd containers. These modules are not a public API; `docs/architecture.md` maps them.

mod backup;
pub mod cli;
mod clock;
mod cluster;
mod commands;
mod crypto;
pub mod decide;
mod defrag;
mod duties;
mod health;
mod kubernetes;
mod logging;
mod node;
mod pace;
mod process;
#[cfg(test)]
mod random_input;
pub mod settings;
mod small_file;
mod snapshot;
mod start;
mod supervisor;
mod vitals;
mod volume;
