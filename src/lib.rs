//! PID 1 for etcd containers. These modules are not a public API; `docs/architecture.md` maps them.

pub mod cli;
mod cluster;
mod commands;
pub mod decide;
mod duties;
mod logging;
mod node;
mod pace;
mod process;
pub mod settings;
mod snapshot;
mod start;
mod supervisor;
mod volume;
