//! Saving and restoring large databases.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::support::*;
use crate::{Entrypoint, compare, cost_of, init_command, restore_command, row, tool_command};

/// In MiB, with the runs at that size.
const SIZES: [(usize, usize); 2] = [(200, 7), (2048, 3)];

pub fn save_and_restore() {
    for (size, runs) in SIZES {
        let mut cluster = Cluster::plain(1);
        cluster.set("ETCD_QUOTA_BACKEND_BYTES", "8000000000").form(1);
        cluster.fill(0, size);
        let [file, target] = ["saved", "restored"].map(|name| cluster.path(name).display().to_string());
        let clear = |path: &str| {
            let _may_be_missing = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            nix::unistd::sync();
        };

        compare(runs, [(&format!("save, {size} MiB"), "s", "no slower")], |side| {
            clear(&file);
            [cost_of(&mut if side == Entrypoint::Init {
                init_command(&cluster[0], &["snapshot", "save", &file])
            } else {
                tool_command("etcdctl", &["--endpoints", cluster[0].client_url(), "snapshot", "save", &file])
            })[0]]
        });
        let saving = peak_mib(init_command(&cluster[0], &["snapshot", "save", &file]));
        cluster[0].stop(SIGKILL);

        let ours = |flags: &[&str]| {
            init_command(&cluster[0], &[&["snapshot", "restore", &file, "--to", &target], flags].concat())
        };
        let etcdutl = || restore_command(&file, &target);
        compare(runs, [(&format!("restore, {size} MiB"), "s", "no slower")], |side| {
            clear(&target);
            [cost_of(&mut if side == Entrypoint::Init { ours(&["--skip-check"]) } else { etcdutl() })[0]]
        });
        let mut bare = cluster.host("bare", 100);
        bare.env = cluster[1].env.clone();
        bare.set("ETCD_DATA_DIR", &target).set("ETCD_ELECTION_TIMEOUT", "50").set("ETCD_HEARTBEAT_INTERVAL", "10");
        compare(runs, [(&format!("restore and see it serve, {size} MiB"), "s", "")], |side| {
            clear(&target);
            let started = Instant::now();
            cost_of(&mut if side == Entrypoint::Init { ours(&[]) } else { etcdutl() });
            if side == Entrypoint::Bare {
                bare.start_bare();
                eventually("it serves", || cluster.access.read(bare.client_url(), "none"));
                bare.stop(SIGKILL);
            }
            [started.elapsed().as_secs_f64()]
        });
        clear(&target);
        let peaks = format!("{saving:.1} and {:.1} MiB", peak_mib(ours(&[])));
        row(&format!("peak memory in save and restore, {size} MiB"), &peaks, "", "under 64 MiB");
    }
}

/// Of the init alone: `wait4` would count etcd's tools too.
fn peak_mib(mut command: Command) -> f64 {
    let (mut process, mut peak) = (command.stdout(std::process::Stdio::null()).spawn().unwrap(), 0.0);
    while process.try_wait().unwrap().is_none() {
        peak = memory_mib(Pid::from_raw(process.id() as i32), "VmHWM:").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(process.wait().unwrap().success());
    peak
}
