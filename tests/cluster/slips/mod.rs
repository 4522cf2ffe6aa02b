//! Makes one slip in a working set-up of three members, under plain etcd and under the init, and then puts it right.
//!
//! `SLIP_SEED` shuffles the catalogue, `SLIP_COUNT` says how many of it run, and `SLIP_FILTER` keeps those whose
//! description has that text.

mod catalogue;
mod site;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use self::catalogue::Slip;
use self::site::Bystander;
use self::trial::{Ending, Entrypoint};
use crate::support::*;

/// A trial mostly waits, so several fit on one core.
const TRIALS_PER_CORE: usize = 4;

fn number(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

struct Endings {
    plain: Ending,
    init: Ending,
}

#[test]
fn the_init_never_ends_worse_than_plain_etcd() {
    in_own_network(|| {
        let seed = number("SLIP_SEED", 1);
        let filter = std::env::var("SLIP_FILTER").unwrap_or_default();
        let slips = catalogue::shuffled(seed as u64).into_iter().filter(|slip| slip.to_string().contains(&filter));
        let queue = Mutex::new(slips.take(number("SLIP_COUNT", 8)));
        let bystander = Bystander::start();
        let results = Mutex::new(Vec::new());
        let work = || {
            for slip in std::iter::from_fn(|| queue.lock().unwrap().next()) {
                // One failure must not hide the others.
                let endings = catch_unwind(AssertUnwindSafe(|| compare(slip, &bystander)));
                eprintln!("{slip}: {}", if endings.is_ok() { "passed" } else { "FAILED" });
                results.lock().unwrap().push((slip, endings.ok()));
            }
        };
        let workers = TRIALS_PER_CORE * std::thread::available_parallelism().unwrap().get();
        std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
        report(seed, &results.into_inner().unwrap());
    });
}

fn compare(slip: Slip, bystander: &Bystander) -> Endings {
    let plain = trial::run(slip, Entrypoint::PlainEtcd, bystander, |_| {});
    let init = trial::run(slip, Entrypoint::Init, bystander, |init| {
        assert!(init.lost_writes.is_empty(), "{slip}: the init lost writes: {init:?}");
        assert!(init.clusters <= plain.clusters.max(1), "{slip}: the init added a cluster: {init:?}, {plain:?}");
        assert!(init.serving >= plain.serving, "{slip}: the init ended worse: {init:?}, {plain:?}");
        assert!(bystander.is_untouched(), "{slip}, or one that ran beside it, changed the bystander");
    });
    Endings { plain, init }
}

fn report(seed: usize, results: &[(Slip, Option<Endings>)]) {
    println!("measured: {} slips with SLIP_SEED={seed}", results.len());
    let endings = || results.iter().filter_map(|(_, endings)| endings.as_ref());
    let plain: Vec<_> = endings().map(|endings| &endings.plain).collect();
    let init: Vec<_> = endings().map(|endings| &endings.init).collect();
    for (name, endings) in [("plain etcd", plain), ("the init", init)] {
        let count = |holds: fn(&Ending) -> bool| endings.iter().filter(|ending| holds(ending)).count();
        println!(
            "measured: under {name}, {} ended with all three serving, {} made a second cluster, and {} ended with a \
             write that no member serves",
            count(|ending| ending.serving == 3),
            count(|ending| ending.clusters > 1),
            count(|ending| !ending.lost_writes.is_empty()),
        );
    }
    for (slip, endings) in results {
        if let Some(Endings { plain, init }) = endings.as_ref().filter(|endings| endings.init.serving < 3) {
            println!(
                "measured: {slip}: {} served under the init, and {} under plain etcd",
                init.serving, plain.serving
            );
        }
    }
    let failed: Vec<_> =
        results.iter().filter(|(_, endings)| endings.is_none()).map(|(slip, _)| slip.to_string()).collect();
    assert!(
        failed.is_empty() && !results.is_empty(),
        "SLIP_SEED={seed}: of {}, these failed: {failed:#?}",
        results.len()
    );
}
