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
mod first_entries;
mod history;
mod legacy;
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
mod raft_request;
mod reach;
#[cfg(test)]
mod recorded;
mod restore;
mod status;
pub mod token;
mod v2;
mod wal;

pub use binary::Binary;
pub use bolt::{has_magic, size_in_meta_page};
pub use client::EtcdClient;
pub use connector::Connector;
pub use damage::WalRepair;
pub use data_dir::{DataDir, RaftSnapshotMark, WAL_RESERVE_BYTES};
pub use db::{Db, is_damage};
pub use error::{EtcdError, Refusal};
pub use first_entries::FirstEntries;
pub use lineage::Lineage;
pub use local::{LocalPort, PRIVATE_SOCKET};
pub use lock::{HeldLock, Holder, Lock};
pub use log_events::LogEvents;
pub use log_forwarder::LogForwarder;
pub use log_lines::SnapshotStage;
pub use members::ClusterState;
pub use reach::{Reached, Voter};
pub use restore::{Restore, RestoreTool};
pub use status::MemberStatus;
pub use wal::WalScan;
