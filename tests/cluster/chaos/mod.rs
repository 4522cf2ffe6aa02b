//! Seeded faults under concurrent writers. `CHAOS_SEED`, `CHAOS_FAULTS` and `CHAOS_KEYS` choose the run.

mod disks;
mod faults;
mod footprint;
mod history;
mod hosts;
mod log_pipe;
mod schedule;
mod total_loss;

use std::time::Duration;

use self::faults::{Backups, Chaos};
use self::footprint::Footprint;
use self::history::History;
use self::schedule::Schedule;
use crate::support::*;

crate::plain_and_secure!(any_member_fails, one_member_runs_throughout);

fn any_member_fails(security: Security) {
    in_own_network(|| run(security, false));
}

/// So that a leak in its init has time to show.
fn one_member_runs_throughout(security: Security) {
    in_own_network(|| run(security, true));
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name}={text:?} is no number")))
}

fn run(security: Security, spares_first: bool) {
    let (seed, wanted) = (setting("CHAOS_SEED", 1), setting("CHAOS_FAULTS", 12) as usize);
    let keys = setting("CHAOS_KEYS", 2000) as usize;
    println!("CHAOS_SEED={seed} CHAOS_FAULTS={wanted} CHAOS_KEYS={keys}");
    let mut chaos = Chaos::start(security, Backups::SnapshotsInS3, keys);
    // Each of the four tests gets other faults from one seed.
    let mut schedule = Schedule::new(
        4 * seed + 2 * u64::from(spares_first) + u64::from(security == Security::Full),
        spares_first,
        chaos.cluster[0].disk.is_some(),
    );
    let mut history = History::record(&chaos.cluster);
    let mut footprints = Vec::new();

    while chaos.fault_count() < wanted {
        chaos.goes_through(&schedule.next_round());
        let disaster = chaos.disaster.take();
        history.check_round(&chaos.cluster, chaos.size, disaster.as_ref());
        if spares_first {
            footprints.push(Footprint::of(&chaos.cluster[0]));
        }
    }

    let (acknowledged, lost_in_disasters) = history.finish(&chaos.cluster, chaos.size);
    chaos.print_measures();
    println!("measured: {acknowledged} acknowledged writes; {lost_in_disasters} lost in rounds that wiped most disks");
    if spares_first {
        footprint::check(&footprints);
    }
}
