//! Recoveries and changes of members on a large db of many small keys, beside the operator's scripts.

use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::changing::{
    CONNECTED, seconds_to_add, seconds_to_grow, seconds_to_replace, time_recovery, time_recovery_of,
};
use crate::measure::{Served, cost_of, until_each_serves};
use crate::side::{Both, Side, tool_command};
use crate::support::*;
use crate::table::{Row, compare, compare_and_keep, print_line};

const RUNS: usize = 3;
const SMALL_VALUES: Values = Values { bytes: 500, keys_per_mib: 1536 };
const LARGER_VALUES: Values = Values { bytes: 4000, keys_per_mib: 256 };
const QUOTA: &str = "17179869184";

#[derive(Clone, Copy)]
struct Values {
    bytes: usize,
    /// Of the db, as measured.
    keys_per_mib: usize,
}

pub fn mid_sized() {
    each_event("200 MiB", 200, ["", ""]);
}

pub fn large() {
    each_event("2 GiB", 2 << 10, ["at most 1.1 times", "at most 1.3 times"]);
}

fn each_event(size: &str, mebibytes: usize, [first_target, all_target]: [&str; 2]) {
    let snapshot = Snapshot::of(mebibytes, SMALL_VALUES);
    let names = [
        "from a snapshot, to the first write",
        "from a snapshot, until all serve",
        "from a survivor, to the first write",
        "from a survivor, until all serve",
        "replacing a wiped follower",
        "three to five",
    ]
    .map(|event| format!("{size}: {event}"));
    let targets = [first_target, all_target, first_target, all_target, all_target, all_target];
    let rows = std::array::from_fn(|row| Row { what: &names[row], unit: "s", target: targets[row] });
    compare(RUNS, rows, |side| {
        let mut cluster = snapshot.empty_cluster();
        let from_snapshot = time_recovery(side, &mut cluster, &snapshot.path);
        let from_survivor = lose_two(side, &mut cluster);
        let leader = settle(&cluster);
        let replacing = seconds_to_replace(side, &mut cluster, leader);
        let leader = settle(&cluster);
        let growing = seconds_to_grow(side, &mut cluster, leader);
        [from_snapshot.first, from_snapshot.last, from_survivor.first, from_survivor.last, replacing, growing]
    });
}

/// Whether four times the data takes more than four times as long. Three dbs of 8 GiB must fit one machine's memory with
/// etcd's index, so the values are larger here.
pub fn huge() {
    let times = [2, 8].map(|gibibytes| {
        let snapshot = Snapshot::of(gibibytes << 10, LARGER_VALUES);
        let names = ["from a snapshot, until all serve", "replacing a wiped follower", "peak memory of any init"];
        let names = names.map(|event| format!("{gibibytes} GiB, larger values: {event}"));
        let rows = [
            Row { what: &names[0], unit: "s", target: "" },
            Row { what: &names[1], unit: "s", target: "" },
            Row { what: &names[2], unit: "MiB", target: "under 64 MiB" },
        ];
        compare_and_keep(1, rows, |side| {
            let mut cluster = snapshot.empty_cluster();
            let peak = |cluster: &Cluster| {
                let peaks = cluster.members[..3].iter().map(|member| memory_mib(member.pid(), "VmHWM:").unwrap());
                peaks.fold(0.0, f64::max)
            };
            let recovering = time_recovery(side, &mut cluster, &snapshot.path).last;
            let peak_in_recovery = peak(&cluster);
            let leader = settle(&cluster);
            let replacing = seconds_to_replace(side, &mut cluster, leader);
            [recovering, replacing, peak(&cluster).max(peak_in_recovery)]
        })
    });
    print_growth(["recovery", "replacement"], &times);
}

/// The same question with no more dbs than this machine's memory holds, as on a machine for each member. A join is a
/// replacement but for the removal.
pub fn huge_in_memory() {
    let times = [2, 8].map(|gibibytes| {
        let snapshot = Snapshot::of(gibibytes << 10, LARGER_VALUES);
        let names = ["one member from a snapshot", "a second joins", "read from the disk meanwhile"];
        let names = names.map(|event| format!("{gibibytes} GiB, larger values: {event}"));
        let rows = [0, 1, 2].map(|row| Row { what: &names[row], unit: ["s", "s", "MiB"][row], target: "" });
        compare_and_keep(1, rows, |side| {
            let mut cluster = snapshot.empty_cluster();
            cluster.list(0..1);
            let file = std::fs::File::open(&snapshot.path).unwrap();
            // A machine that recovers has not read the snapshot before.
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
            let read_before = mebibytes_read();
            let recovering = time_recovery_of(1, side, &mut cluster, &snapshot.path).last;
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
            let leader = settle(&cluster);
            [recovering, seconds_to_add(side, &mut cluster, leader, 1..2), mebibytes_read() - read_before]
        })
    });
    print_growth(["recovery of one", "join"], &times);
}

/// By the whole machine, since it started.
fn mebibytes_read() -> f64 {
    let counters = std::fs::read_to_string("/proc/vmstat").unwrap();
    counters.lines().find_map(|line| line.strip_prefix("pgpgin ")).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn print_growth(events: [&str; 2], [small, large]: &[Both<Vec<[f64; 3]>>; 2]) {
    for (row, what) in events.into_iter().enumerate() {
        let growth = |small: &[[f64; 3]], large: &[[f64; 3]]| format!("{:.1} times", large[0][row] / small[0][row]);
        print_line(
            &format!("from 2 to 8 GiB: {what}"),
            &growth(&small.under_test, &large.under_test),
            &growth(&small.baseline, &large.baseline),
            "at most 4 times",
        );
    }
}

/// The survivor runs on, as it does when two machines fail. The script saves a snapshot of it, and restores that on all.
fn lose_two(side: Side, cluster: &mut Cluster) -> Served {
    settle(cluster);
    cluster.stop(1..3, SIGKILL).wipe(1..3);
    let started = Instant::now();
    if !side.is_bare() {
        side.start_all(&mut cluster.members[1..3]);
        return until_each_serves(cluster, 0..3, started);
    }
    let saved = cluster.path("of-the-survivor").display().to_string();
    cost_of(&mut tool_command("etcdctl", &["--endpoints", cluster[0].client_url(), "snapshot", "save", &saved]));
    cluster[0].stop(SIGKILL);
    std::fs::rename(cluster[0].data_dir(), cluster[0].home.join("old")).unwrap();
    let saving = started.elapsed().as_secs_f64();
    let Served { first, last } = time_recovery(side, cluster, &saved);
    Served { first: saving + first, last: saving + last }
}

/// Lets the last event's work end, so that the next is not timed for it. Gives the leader.
fn settle(cluster: &Cluster) -> usize {
    nix::unistd::sync();
    std::thread::sleep(CONNECTED);
    cluster.leader(3)
}

/// Alone in a store of its own.
struct Snapshot {
    path: String,
    _store: Option<tempfile::TempDir>,
}

impl Snapshot {
    /// `BENCH_SNAPSHOTS` names a directory that keeps them from one run to the next.
    fn of(mebibytes: usize, Values { bytes: value_bytes, keys_per_mib }: Values) -> Self {
        let kept = std::env::var_os("BENCH_SNAPSHOTS").map(PathBuf::from);
        let temporary = kept.is_none().then(|| tempfile::tempdir().unwrap());
        let parent = kept.unwrap_or_else(|| temporary.as_ref().unwrap().path().to_owned());
        let store = parent.join(format!("{mebibytes}-{value_bytes}"));
        let keys = mebibytes * keys_per_mib;
        let path = find_snapshot(&store).unwrap_or_else(|| save_new(&store, keys, value_bytes));
        let mebibytes = Path::new(&path).metadata().unwrap().len() >> 20;
        println!("A snapshot of {mebibytes} MiB, with {keys} keys and {} leases", keys / 100);
        Self { path, _store: temporary }
    }

    fn empty_cluster(&self) -> Cluster {
        let mut cluster = Cluster::plain(3);
        cluster.set("ETCD_DISASTER_RECOVERY", "yes").set("ETCD_QUOTA_BACKEND_BYTES", QUOTA);
        cluster.set("ETCD_SNAPSHOTS_DIR", Path::new(&self.path).parent().unwrap());
        // Each run is the first recovery from this snapshot, so no earlier one's marker stays.
        let _first_has_none = std::fs::remove_file(Path::new(&self.path).with_file_name(".etcd-init/cluster.json"));
        let _nor_a_timeline = std::fs::remove_dir_all(Path::new(&self.path).with_file_name(".etcd-init/timelines"));
        nix::unistd::sync();
        cluster
    }
}

fn find_snapshot(store: &Path) -> Option<String> {
    let mut paths = store.read_dir().ok()?.map(|entry| entry.unwrap().path().display().to_string());
    paths.find(|path| path.contains("/db-"))
}

fn save_new(store: &Path, keys: usize, value_bytes: usize) -> String {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_SNAPSHOTS_DIR", store).set("ETCD_QUOTA_BACKEND_BYTES", QUOTA);
    // etcd holds this many entries in memory, and each has a hundred keys.
    cluster.set("ETCD_SNAPSHOT_COUNT", "1000").form_until_ready(1);
    cluster.fill_with_small_keys(0, keys, value_bytes);
    cluster.put(0, "saved", "yes");
    cluster.save(0)
}
