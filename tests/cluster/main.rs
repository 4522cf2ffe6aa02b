//! The init on real etcd.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod authentication;
mod backups;
mod chaos;
mod chart;
mod commands;
mod conditions;
mod damage;
mod first_start;
mod founding;
mod hung_disk;
mod hung_log;
mod hung_store;
mod identity;
mod joining;
mod large_joins;
mod left_behind;
mod log_outputs;
mod moves;
mod moving_in;
mod options;
mod parity;
mod probes;
mod process;
mod reasons;
mod recovery;
mod release;
mod removal;
mod reset;
mod restarts;
mod s3;
mod scaling;
mod side_by_side;
mod slips;
mod snapshots;
mod survivors;
mod systemd;
mod tasks;
mod tls;
mod upgrades;
mod upkeep;
mod versions;
mod volumes;
