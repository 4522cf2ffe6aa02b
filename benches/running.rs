//! A running member: at rest, and probed.

use std::process::Command;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use nix::unistd::Pid;

use crate::measure::{cost_of, milliseconds};
use crate::side::{Both, Side, command_as, tool_command};
use crate::support::*;
use crate::table::{Row, compare, print_line, summary};

/// This is a multiple of the period of every duty that runs at least once a minute.
const REST_SECONDS: u32 = 120;
/// The errands of a start are over by then.
const WARM_UP: Duration = Duration::from_secs(8);
const PROBES: usize = 101;

struct Kind {
    security: Security,
    name: &'static str,
}

const KINDS: [Kind; 2] = [
    Kind { security: Security::Plain, name: "plain" },
    Kind { security: Security::Full, name: "mutual TLS and password" },
];

/// Each figure is the highest among three members. The baseline is always their etcd processes.
pub fn idle() {
    // Both kinds rest at once, which halves the wait.
    let mut clusters = Vec::new();
    for kind in &KINDS {
        let mut cluster = Cluster::new(3, main_etcd(), kind.security);
        cluster.form_until_ready(3);
        clusters.push(cluster);
    }
    std::thread::sleep(WARM_UP);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for cluster in &clusters {
            threads.push(scope.spawn(|| rest(cluster)));
        }
        for (kind, thread) in KINDS.iter().zip(threads) {
            print_rest(kind, &thread.join().unwrap());
        }
    });
}

/// What one process has used since its rest began. Memory is in MiB.
struct Usage {
    pid: Pid,
    started: Instant,
    cpu_at_start: Duration,
    own_at_start: f64,
    cpu_percent: f64,
    most_own: f64,
    own_drift: f64,
    most_resident: f64,
    peak: f64,
}

impl Usage {
    fn begin(pid: Pid) -> Self {
        Self {
            pid,
            started: Instant::now(),
            cpu_at_start: cpu_time(pid),
            own_at_start: memory_mib(pid, "RssAnon:").unwrap(),
            cpu_percent: 0.0,
            most_own: 0.0,
            own_drift: 0.0,
            most_resident: 0.0,
            peak: 0.0,
        }
    }

    fn sample(&mut self) {
        let memory = |field| memory_mib(self.pid, field).unwrap();
        let own = memory("RssAnon:");
        self.most_own = self.most_own.max(own);
        self.own_drift = own - self.own_at_start;
        self.most_resident = self.most_resident.max(memory("VmRSS:"));
        self.peak = self.peak.max(memory("VmHWM:"));
        self.cpu_percent = percent_of_a_core(cpu_time(self.pid) - self.cpu_at_start, self.started.elapsed());
    }
}

fn rest(cluster: &Cluster) -> Both<Vec<Usage>> {
    let members = &cluster.members[..3];
    let mut usages: Both<Vec<_>> = Both {
        under_test: members.iter().map(Member::pid).map(Usage::begin).collect(),
        baseline: members.iter().map(Member::etcd_pid).map(Usage::begin).collect(),
    };
    for _ in 0..REST_SECONDS {
        std::thread::sleep(Duration::from_secs(1));
        for usage in usages.under_test.iter_mut().chain(&mut usages.baseline) {
            usage.sample();
        }
    }
    usages
}

fn print_rest(kind: &Kind, usages: &Both<Vec<Usage>>) {
    let print = |row: Row, figure: fn(&Usage) -> f64| {
        let cell = |usages: &[Usage]| format!("{:.3} {}", usages.iter().map(figure).fold(f64::MIN, f64::max), row.unit);
        let what = format!("{}, {}", row.what, kind.name);
        print_line(&what, &cell(&usages.under_test), &cell(&usages.baseline), row.target);
    };
    print(Row { what: "idle CPU", unit: "% of a core", target: "under 0.1%" }, |usage| usage.cpu_percent);
    print(Row { what: "own pages (RssAnon)", unit: "MiB", target: "at most 3 MiB" }, |usage| usage.most_own);
    print(Row { what: "their drift over the rest", unit: "MiB", target: "flat" }, |usage| usage.own_drift);
    print(Row { what: "resident memory", unit: "MiB", target: "" }, |usage| usage.most_resident);
    print(Row { what: "its peak since the launch", unit: "MiB", target: "" }, |usage| usage.peak);
}

/// The CPU is the probe's own, and what it makes the running init use.
pub fn probe() {
    for kind in &KINDS {
        // Another build probes a cluster of its own, since the init that answers does part of the work.
        let mut clusters = Both::new(|side| {
            let mut cluster = Cluster::new(3, main_etcd(), kind.security);
            let runner = if side.is_bare() { Side::UnderTest } else { side };
            runner.form(&mut cluster);
            cluster
        });
        let mut inits = Both::new(|side| clusters.of(side)[0].pid());
        let rows = [
            Row { what: &format!("readiness probe, {}", kind.name), unit: "ms", target: "a fifth or less" },
            Row { what: &format!("its CPU, {}", kind.name), unit: "ms", target: "a fifth or less" },
        ];
        compare(PROBES, rows, |side| {
            let cluster = clusters.of(side);
            let mut command = match side.init() {
                Some(init) => command_as(&cluster[0], &init, &["health", "ready"]),
                None => etcdctl_health(cluster),
            };
            let running_init = *inits.of(side);
            let cpu_before = cpu_time(running_init);
            let cost = cost_of(&mut command);
            let answering = cpu_time(running_init) - cpu_before;
            [milliseconds(cost.elapsed), milliseconds(cost.cpu + answering)]
        });
    }
}

/// The alarm is a needless one, which the init clears as soon as it sees it.
pub fn alarm() {
    const ALARMS: usize = 21;
    let mut clusters = [main_etcd(), etcd_3(5)].map(|version| Cluster::new(1, version, Security::Plain));
    let ids = clusters.each_mut().map(|cluster| cluster.form_until_ready(1)["m-0"]);
    let mut samples = [Vec::new(), Vec::new()];
    for cleared in 1..=ALARMS {
        for ((cluster, id), samples) in clusters.iter().zip(ids).zip(&mut samples) {
            // An alarm finds the init idle, and no longer looking again after the last one.
            std::thread::sleep(Duration::from_millis(fastrand::u64(2500..3000)));
            let raised = Instant::now();
            cluster.raise_alarm(0, etcd_client::AlarmType::Nospace, id);
            until("it is cleared", || cluster[0].log().matches("Cleared the NOSPACE").count() == cleared);
            samples.push(milliseconds(raised.elapsed()));
        }
    }
    let [main, on_3_5] = samples.map(|samples| summary(samples, "ms"));
    print_line("an alarm, until cleared; the baseline is on 3.5", &main, &on_3_5, "as on 3.5");
}

fn etcdctl_health(cluster: &Cluster) -> Command {
    let mut etcdctl = tool_command("etcdctl", &["endpoint", "health", "--endpoints", cluster[0].client_url()]);
    if let Some((authority, (certificate, key))) = &cluster.access.tls {
        etcdctl.arg("--cacert").arg(authority).arg("--cert").arg(certificate).arg("--key").arg(key);
        etcdctl.env("ETCDCTL_USER", format!("root:{PASSWORD}"));
    }
    etcdctl
}

pub fn cpu_time(pid: Pid) -> Duration {
    ClockId::pid_cpu_clock_id(pid).unwrap().now().unwrap().into()
}

pub fn percent_of_a_core(cpu: Duration, elapsed: Duration) -> f64 {
    100.0 * cpu.as_secs_f64() / elapsed.as_secs_f64()
}
