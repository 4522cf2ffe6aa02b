//! The init on real etcd.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod authentication;
mod commands;
mod founding;
mod joining;
mod options;
mod process;
mod recovery;
mod removal;
mod restarts;
mod scaling;
mod tls;
mod volumes;
