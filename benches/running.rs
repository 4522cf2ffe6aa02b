//! A member at rest, and its probes.

use std::process::Command;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::Pid;

use crate::support::*;
use crate::{Entrypoint, compare, cost_of, init_command, memory_mib, row};

/// Longer than every periodic duty but the one that sheds memory.
const REST: Duration = Duration::from_secs(40);
/// Past the errands of a start.
const WARM_UP: Duration = Duration::from_secs(8);
const PROBES: usize = 101;
const KINDS: [(Security, &str); 2] = [(Security::Plain, "plain"), (Security::Full, "mutual TLS and password")];

fn cpu_seconds(pid: Pid) -> f64 {
    Duration::from(ClockId::pid_cpu_clock_id(pid).unwrap().now().unwrap()).as_secs_f64()
}

/// The most among three members, so the leader's.
pub fn idle() {
    for (security, kind) in KINDS {
        let mut cluster = Cluster::new(3, NEWEST, security);
        cluster.form_until_ready(3);
        std::thread::sleep(WARM_UP);
        let pids: Vec<_> = cluster.members[..3].iter().map(|member| [member.pid(), member.etcd_pid()]).collect();
        let (started, before): (_, Vec<_>) = (Instant::now(), pids.iter().map(|pair| pair.map(cpu_seconds)).collect());
        std::thread::sleep(REST);
        let show = |what: &str, unit: &str, target: &str, value: &dyn Fn(usize, usize) -> f64| {
            let [init, etcd] = [0, 1]
                .map(|side| format!("{:.3} {unit}", (0..3).map(|member| value(member, side)).fold(0.0, f64::max)));
            row(&format!("{what}, {kind}"), &init, &etcd, target);
        };
        let share = |member: usize, side: usize| {
            (cpu_seconds(pids[member][side]) - before[member][side]) / started.elapsed().as_secs_f64()
        };
        show("idle CPU", "% of a core", "under 0.1%", &|member, side| 100.0 * share(member, side));
        show("resident memory", "MiB", "at most 6 MiB", &|member, side| {
            memory_mib(pids[member][side], "VmRSS:").unwrap()
        });
        show("peak memory", "MiB", "", &|member, side| memory_mib(pids[member][side], "VmHWM:").unwrap());
    }
}

/// The CPU is the probe's own, and what it makes the running init use.
pub fn probe() {
    for (security, kind) in KINDS {
        let mut cluster = Cluster::new(3, NEWEST, security);
        cluster.form_until_ready(3);
        let (member, init) = (&cluster[0], cluster[0].pid());
        let rows = [format!("readiness probe, {kind}"), format!("its CPU, {kind}")];
        compare(PROBES, rows.each_ref().map(|what| (what.as_str(), "ms", "a fifth or less")), |side| {
            let mut etcdctl = Command::new(etcd_tool(NEWEST, "etcdctl"));
            etcdctl.env_clear().args(["endpoint", "health", "--endpoints", member.client_url()]);
            if let Some((authority, (certificate, key))) = &cluster.access.tls {
                etcdctl.arg("--cacert").arg(authority).arg("--cert").arg(certificate).arg("--key").arg(key);
                etcdctl.env("ETCDCTL_USER", format!("root:{PASSWORD}"));
            }
            let before = cpu_seconds(init);
            let [seconds, cpu] = cost_of(&mut if side == Entrypoint::Init {
                init_command(member, &["health", "ready"])
            } else {
                etcdctl
            });
            [seconds, cpu + cpu_seconds(init) - before].map(|seconds| seconds * 1e3)
        });
    }
}
