//! What the init costs, beside a baseline in the same run. Names of parts select them.

mod changing;
mod checking;
mod large;
mod measure;
mod running;
mod shipping;
mod side;
mod snapshots;
mod starting;
#[path = "../tests/support/mod.rs"]
mod support;
mod table;
mod throughput;

/// How often to run whatever waits on raft's election timer, which is random over a second.
const ELECTIONS: usize = 21;

struct Part {
    name: &'static str,
    run: fn(),
}

const PARTS: &[Part] = &[
    Part { name: "launch", run: starting::launch },
    Part { name: "boot", run: starting::boot },
    Part { name: "restart", run: starting::restart },
    Part { name: "power", run: starting::power_cycle },
    Part { name: "roll", run: starting::roll },
    Part { name: "replace", run: changing::replace },
    Part { name: "grow", run: changing::grow },
    Part { name: "recover", run: changing::recover },
    Part { name: "mid-sized", run: large::mid_sized },
    Part { name: "large", run: large::large },
    Part { name: "huge", run: large::huge },
    Part { name: "huge-in-memory", run: large::huge_in_memory },
    Part { name: "throughput", run: throughput::in_pairs },
    Part { name: "idle", run: running::idle },
    Part { name: "probe", run: running::probe },
    Part { name: "alarm", run: running::alarm },
    Part { name: "snapshot", run: snapshots::save_and_restore },
    Part { name: "shipping", run: shipping::throughput },
    Part { name: "store-down", run: shipping::memory_with_store_down },
    Part { name: "requests", run: shipping::requests },
    Part { name: "replay", run: shipping::replay },
    Part { name: "check", run: checking::wal_and_db },
];

fn main() {
    // Cargo adds flags of its own, such as `--bench`.
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for name in &wanted {
        assert!(PARTS.iter().any(|part| part.name == name), "no part is named {name}; scripts/bench lists them");
    }
    table::print_heading();
    for part in PARTS {
        if wanted.is_empty() || wanted.iter().any(|name| name == part.name) {
            (part.run)();
        }
    }
}
