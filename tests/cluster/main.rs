//! The init on real etcd.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod authentication;
mod commands;
mod damage;
mod founding;
mod joining;
mod options;
mod process;
mod recovery;
mod removal;
mod reset;
mod restarts;
mod s3;
mod scaling;
mod snapshots;
mod survivors;
mod tls;
mod volumes;
