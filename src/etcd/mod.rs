//! All that the init knows of etcd: its API and errors, its log lines, its files, and what each version can do.

mod auth;
mod binary;
mod bolt;
pub mod capabilities;
mod client;
mod connector;
mod damage;
mod data_dir;
mod db;
mod error;
mod history;
mod lineage;
mod local;
mod lock;
mod log_events;
mod log_forwarder;
pub mod log_lines;
mod log_outputs;
mod maintenance;
mod members;
pub mod peer_port;
#[cfg(test)]
mod properties;
mod reach;
mod restore;
mod status;
pub mod token;
mod wal;

pub use binary::Binary;
pub use bolt::has_magic;
pub use client::EtcdClient;
pub use connector::Connector;
pub use damage::WalRepair;
pub use data_dir::{DataDir, RaftSnapshotMark, WAL_RESERVE_BYTES};
pub use db::{Db, is_damage};
pub use error::{EtcdError, Refusal};
pub use lineage::Lineage;
pub use local::{LocalPort, PRIVATE_SOCKET};
pub use lock::Lock;
pub use log_events::LogEvents;
pub use log_forwarder::LogForwarder;
pub use members::ClusterState;
pub use reach::{Reached, Voter};
pub use restore::Restore;
pub use status::MemberStatus;
pub use wal::WalScan;
