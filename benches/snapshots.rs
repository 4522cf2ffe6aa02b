//! Saving and restoring large databases.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::measure::cost_of;
use crate::side::{command_as, etcdutl_restore, tool_command};
use crate::support::*;
use crate::table::{Row, compare, print_line};

struct Size {
    mebibytes: usize,
    runs: usize,
}

const SIZES: [Size; 2] = [Size { mebibytes: 200, runs: 7 }, Size { mebibytes: 2048, runs: 3 }];

pub fn save_and_restore() {
    for size in &SIZES {
        let mut cluster = Cluster::plain(1);
        cluster.set("ETCD_QUOTA_BACKEND_BYTES", "8000000000").form(1);
        cluster.fill(0, size.mebibytes);
        let snapshot = cluster.path("saved").display().to_string();

        let saving = time_saves(&cluster[0], size, &snapshot);
        cluster[0].stop(SIGKILL);
        let restoring = time_restores(&cluster, size, &snapshot);

        let what = format!("peak memory in save and restore, {} MiB", size.mebibytes);
        print_line(&what, &format!("{saving:.1} and {restoring:.1} MiB"), "", "under 64 MiB");
    }
}

/// Gives the peak memory of a save, in MiB.
fn time_saves(member: &Member, size: &Size, snapshot: &str) -> f64 {
    let save = ["snapshot", "save", snapshot];
    let row = Row { what: &format!("save, {} MiB", size.mebibytes), unit: "s", target: "no slower" };
    compare(size.runs, [row], |side| {
        clear(Path::new(snapshot));
        let cost = match side.init() {
            Some(init) => cost_of(&mut command_as(member, &init, &save)),
            None => cost_of(tool_command("etcdctl", &["--endpoints", member.client_url()]).args(save)),
        };
        [cost.elapsed.as_secs_f64()]
    });
    peak_mib(command_as(member, &init_under_test(), &save))
}

/// Gives the peak memory of a restore, in MiB.
fn time_restores(cluster: &Cluster, size: &Size, snapshot: &str) -> f64 {
    let target = cluster.path("restored");
    let restore = ["snapshot", "restore", snapshot, "--to", target.to_str().unwrap()];
    let row = Row { what: &format!("restore, {} MiB", size.mebibytes), unit: "s", target: "no slower" };
    compare(size.runs, [row], |side| {
        clear(&target);
        let cost = match side.init() {
            Some(init) => cost_of(command_as(&cluster[0], &init, &restore).arg("--skip-check")),
            None => cost_of(&mut etcdutl_restore(snapshot, &target)),
        };
        [cost.elapsed.as_secs_f64()]
    });

    // The init checks a restore with a temporary etcd, so the bare side starts one too.
    let mut bare = cluster.host("bare", 100);
    bare.env = cluster[1].env.clone();
    bare.set("ETCD_DATA_DIR", &target).set("ETCD_ELECTION_TIMEOUT", "50").set("ETCD_HEARTBEAT_INTERVAL", "10");
    let row = Row { what: &format!("restore and see it serve, {} MiB", size.mebibytes), unit: "s", target: "" };
    compare(size.runs, [row], |side| {
        clear(&target);
        let started = Instant::now();
        if let Some(init) = side.init() {
            cost_of(&mut command_as(&cluster[0], &init, &restore));
        } else {
            cost_of(&mut etcdutl_restore(snapshot, &target));
            bare.start_bare();
            eventually("it serves", || cluster.access.read(bare.client_url(), "none"));
            bare.stop(SIGKILL);
        }
        [started.elapsed().as_secs_f64()]
    });

    clear(&target);
    peak_mib(command_as(&cluster[0], &init_under_test(), &restore))
}

/// The sync keeps one run from paying for the writes of the run before it.
fn clear(path: &Path) {
    if path.is_dir() {
        fs::remove_dir_all(path).unwrap();
    } else if path.exists() {
        fs::remove_file(path).unwrap();
    }
    nix::unistd::sync();
}

/// This polls the init alone, since `wait4` would count etcd's tools too.
fn peak_mib(mut command: Command) -> f64 {
    let mut process = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while process.try_wait().unwrap().is_none() {
        peak = memory_mib(Pid::from_raw(process.id() as i32), "VmHWM:").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(process.wait().unwrap().success());
    peak
}
