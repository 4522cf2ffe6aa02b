//! A running member: at rest, probed, and under load.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::Pid;

use crate::support::*;
use crate::{Entrypoint, compare, cost_of, init_command, row, tool_command};

/// A multiple of every duty's period, but for the one that sheds memory.
const REST_SECONDS: u32 = 120;
/// Past the errands of a start.
const WARM_UP: Duration = Duration::from_secs(8);
const PROBES: usize = 101;
const LOADS: usize = 21;
const LOAD: Duration = Duration::from_secs(2);
const KINDS: [(Security, &str); 2] = [(Security::Plain, "plain"), (Security::Full, "mutual TLS and password")];

fn cpu_seconds(pid: Pid) -> f64 {
    Duration::from(ClockId::pid_cpu_clock_id(pid).unwrap().now().unwrap()).as_secs_f64()
}

/// The most among three members, so the leader's.
pub fn idle() {
    let mut clusters = KINDS.map(|(security, _)| Cluster::new(3, NEWEST, security));
    clusters.iter_mut().for_each(|cluster| _ = cluster.form_until_ready(3));
    let pids = clusters
        .each_ref()
        .map(|cluster| [Member::pid, Member::etcd_pid].map(|pid| [0, 1, 2].map(|index| pid(&cluster[index]))));
    std::thread::sleep(WARM_UP);
    let all = || pids.as_flattened().as_flattened().iter().copied();
    let (started, before): (_, HashMap<_, _>) = (Instant::now(), all().map(|pid| (pid, cpu_seconds(pid))).collect());
    let mut resident = HashMap::new();
    for _ in 0..REST_SECONDS {
        std::thread::sleep(Duration::from_secs(1));
        for pid in all() {
            let most = resident.entry(pid).or_insert(0.0_f64);
            *most = most.max(memory_mib(pid, "VmRSS:").unwrap());
        }
    }
    for (pids, (_, kind)) in pids.iter().zip(KINDS) {
        let show = |what: &str, unit: &str, target: &str, value: &dyn Fn(Pid) -> f64| {
            let [init, etcd] =
                pids.map(|side| format!("{:.3} {unit}", side.map(value).into_iter().fold(0.0, f64::max)));
            row(&format!("{what}, {kind}"), &init, &etcd, target);
        };
        show("idle CPU", "% of a core", "under 0.1%", &|pid| {
            100.0 * (cpu_seconds(pid) - before[&pid]) / started.elapsed().as_secs_f64()
        });
        show("resident memory", "MiB", "at most 6 MiB", &|pid| resident[&pid]);
        show("of that, not from a file", "MiB", "", &|pid| memory_mib(pid, "RssAnon:").unwrap());
        show("peak memory, since the launch", "MiB", "at most 6 MiB", &|pid| memory_mib(pid, "VmHWM:").unwrap());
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
            let mut etcdctl = tool_command("etcdctl", &["endpoint", "health", "--endpoints", member.client_url()]);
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

pub fn throughput() {
    let rows =
        [("thousands of writes, from 64 callers", "/s", "within noise"), ("the three inits' CPU meanwhile", "%", "")];
    compare(LOADS, rows, |entrypoint| {
        let cluster = entrypoint.form();
        let inits = || cluster.members[..3].iter().map(|member| cpu_seconds(member.pid())).sum::<f64>();
        let before = inits();
        let leader = cluster[cluster.leader(3)].client_url();
        let writes: usize = block_on(async {
            let (etcd, end) = (cluster.access.connect(leader).await.unwrap(), Instant::now() + LOAD);
            let caller = async |number: usize| {
                let (mut etcd, mut writes) = (etcd.kv_client(), 0);
                while Instant::now() < end {
                    etcd.put(format!("{number}/{writes}"), [0; 256], None).await.unwrap();
                    writes += 1;
                }
                writes
            };
            futures_util::future::join_all((0..64).map(caller)).await.into_iter().sum()
        });
        [writes as f64 / 1e3, 100.0 * (inits() - before)].map(|amount| amount / LOAD.as_secs_f64())
    });
}
