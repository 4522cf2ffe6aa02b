//! Seeded faults under concurrent writers. `CHAOS_SEED`, `CHAOS_FAULTS` and `CHAOS_KEYS` choose the run.

mod disks;
mod faults;
mod footprint;
mod history;
mod hosts;
mod log_pipe;
mod schedule;

use std::time::{Duration, Instant};

use self::faults::Chaos;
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
    let mut chaos = Chaos::start(security, keys);
    // Each of the four tests gets other faults from one seed.
    let mut schedule = Schedule::new(
        4 * seed + 2 * u64::from(spares_first) + u64::from(security == Security::Full),
        spares_first,
        chaos.cluster[0].disk.is_some(),
    );
    let mut history = History::record(&chaos.cluster);
    let (mut tally, mut footprints, mut slowest) = (std::collections::BTreeMap::new(), Vec::new(), Duration::ZERO);

    while tally.values().sum::<usize>() < wanted {
        let round = schedule.next_round();
        for wave in &round {
            println!("{wave:?}");
            chaos.suffer(wave);
            wave.faults.iter().for_each(|(fault, _)| *tally.entry(fault.kind()).or_insert(0) += 1);
        }
        let healed = Instant::now();
        chaos.converges();
        slowest = slowest.max(healed.elapsed());
        println!("converged in {:.1?}", healed.elapsed());
        let disaster = chaos.disaster.take();
        history.check_round(&chaos.cluster, chaos.size, disaster.as_ref());
        if spares_first {
            footprints.push(Footprint::of(&chaos.cluster[0]));
        }
    }

    let snapshots = chaos.snapshots_saved();
    let (acknowledged, lost_in_disasters) = history.finish(&chaos.cluster, chaos.size);
    println!("measured: {} faults, {tally:?}", tally.values().sum::<usize>());
    println!("measured: {acknowledged} acknowledged writes; {lost_in_disasters} lost in rounds that wiped most disks");
    println!("measured: {snapshots} scheduled snapshots, and {} raft snapshots", chaos.raft_snapshots_loaded());
    println!("measured: the slowest convergence took {slowest:.1?}");
    println!("measured: no init had more than {:.1} MiB resident", chaos.peak);
    if spares_first {
        footprint::check(&footprints);
    }
}
