//! Every rule that changes members or data, as pure functions.
//!
//! Nothing here does I/O, reads a clock or imports another part of the crate, so the model checker runs these very
//! functions. A plan is one step. The caller takes it, observes again and asks again, so a crash between two steps
//! needs no special handling.
//!
//! Silence is never evidence. So a plan that starts etcd holds whatever the silent peers would have said, and the
//! caller may stop asking as soon as it has one.
//!
//! Each safety rule is marked with `rule!` where it stands, and argued above it: the hazard, the rule, and why that is
//! enough. The model switches each one off in turn, and must then find a counterexample.

pub mod admission;
pub mod ahead;
pub mod checkpoints;
mod choose;
pub mod committed;
pub mod corruption;
mod create;
pub mod credentials;
mod fence;
pub mod founding;
mod join;
mod journal;
pub mod leader;
pub mod list_check;
mod member;
pub mod moved;
mod observation;
pub mod own_entry;
pub mod ownership;
mod pause;
mod plan;
mod reason;
pub mod replay;
mod report;
pub mod reset;
mod restart;
pub mod retention;
pub mod roster;
pub mod segments;
pub mod shipping;
pub mod shrink;
pub mod side_by_side;
mod source;
pub mod timeline;
pub mod turn;
pub mod undo;
pub mod upgrade;
pub mod upkeep;
pub mod url;
pub mod users;
mod version;

pub use admission::StandbyLearners;
pub use fence::while_running;
pub use journal::Journal;
pub use member::*;
pub use moved::{FormerAddress, Move};
pub use observation::*;
pub use pause::{Pause, Paused};
pub use plan::*;
pub use reason::*;
pub use report::*;
pub use source::*;
pub use version::{DataVersion, Version};

/// The next step of a member whose etcd is not running.
pub fn decide(seen: &Observation) -> Plan {
    let disk_is_still_full = seen.volume.is_full && seen.exit.is_some_and(|exit| exit.disk_was_full);
    match &seen.volume.contents {
        Contents::InUse => Plan::wait(Reason::DataLocked),
        _ if disk_is_still_full => {
            // A member that has yet to vote again may have set aside the only copy.
            let is_set_aside_spare = seen.volume.contents.data().is_some() && !seen.volume.is_rejoining;
            Plan::wait(Reason::DiskFull { is_set_aside_spare })
        }
        Contents::Data(data) => restart::with_data(seen, data),
        Contents::Empty => without_data(seen),
        Contents::DbWithoutWal => with_stray_db(seen),
    }
}

/// Hazard: etcd would bootstrap over a db that has no WAL, and serve its keys as part of another history.
/// Rule: such a member decides as an empty one, and sets the db aside in place of any step that starts etcd.
/// Enough: every start comes through here. Until then the db stays where a person can put its WAL back.
fn with_stray_db(seen: &Observation) -> Plan {
    let plan = without_data(seen);
    if rule!(a_db_without_a_wal_is_never_served, plan.action.starts_etcd(), without: false) {
        return Plan::new(plan.mode, Action::SetAside, Reason::DbWithoutWal);
    }
    plan
}

/// Hazard: a running cluster that shows no quorum to this member may still serve others, or soon will.
/// Rule: while any peer runs etcd, an empty member can only join it.
/// Enough: a peer that does not run etcd either reports that, or is silent, and `create` waits for the silent.
fn without_data(seen: &Observation) -> Plan {
    let a_peer_runs = rule!(nobody_founds_while_a_peer_runs, seen.running_peers().next().is_some(), without: false);
    let plan = if seen.policy.uses_etcd_discovery {
        Plan::new(Mode::New, Action::Bootstrap, Reason::EtcdDiscovery)
    } else if a_peer_runs || seen.quorum.is_ok() {
        let plan = join::running_cluster(seen);
        upgrade::refusal(&seen.volume.versions).filter(|_| plan.action.starts_etcd()).map_or(plan, Plan::wait)
    } else {
        create::with_roster(seen)
    };
    seen.policy.pause.permit(plan).unwrap_or(Plan::wait(Reason::PausedWithoutData))
}
