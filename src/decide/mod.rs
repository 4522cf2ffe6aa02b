//! Every rule about how a member starts, and who joins or leaves, as pure functions.
//!
//! Nothing here does I/O, reads a clock or imports another part of the crate: the model checker
//! runs these very functions. A plan is one step. The caller takes it, observes again and asks
//! again, so a crash between two steps needs no special handling.
//!
//! Silence is never evidence. So a plan that starts etcd holds whatever the silent peers would
//! have said, and the caller may stop asking as soon as it has one.

mod choose;
mod fence;
mod found;
mod join;
mod observation;
mod plan;
mod restart;
pub mod shrink;
mod source;
pub mod steer;

pub use fence::while_running;
pub use observation::*;
pub use plan::*;
pub use source::*;

pub fn decide(seen: &Observation) -> Plan {
    match &seen.volume.contents {
        Contents::InUse => Plan::wait(
            "another process holds the lock on this member's data. Stop that process, or give each member its own volume",
        ),
        _ if seen.volume.is_full && seen.exit.is_some_and(|exit| exit.ran_out_of_room) => {
            Plan::wait("etcd ran out of disk. Grow the volume, or run `etcd-init set-aside clear`")
        }
        Contents::Data(data) => restart::with_data(seen, data),
        Contents::Empty => without_data(seen),
        // etcd would bootstrap over that db and serve its keys. It stays put until it is in the way.
        Contents::DbWithoutWal => match without_data(seen) {
            Plan { mode, action, .. } if action.starts_etcd() => Plan::new(
                mode,
                Action::SetAside,
                "the volume has a db with no WAL, which must not become part of a cluster",
            ),
            plan => plan,
        },
    }
}

fn without_data(seen: &Observation) -> Plan {
    if seen.policy.paused {
        Plan::wait(format!("this member has no data, and {PAUSED}"))
    } else if seen.policy.own_bootstrap {
        Plan::new(Mode::New, Action::Bootstrap, "no data, and etcd's own discovery is set up")
    } else if seen.views().next().is_some() || seen.quorum.is_ok() {
        join::running_cluster(seen)
    } else {
        found::with_roster(seen)
    }
}

const PAUSED: &str = "automatic changes are paused. To go on, unset ETCD_INIT_PAUSE or run `etcd-init resume`";

const RECOVER: &str = "To recover from the freshest copy, set ETCD_DISASTER_RECOVERY=yes or run `etcd-init reset`";

fn retired(name: &str) -> Plan {
    Plan::wait(format!(
        "{name} was retired by `preupgrade` and stays out. To admit it, run `etcd-init preupgrade` with a list that names it"
    ))
}
