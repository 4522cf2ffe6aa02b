//! Writes a second. The machine drifts by more than the sides differ, so they are compared in pairs.

use std::time::{Duration, Instant};

use crate::running::{cpu_time, percent_of_a_core};
use crate::side::{Both, Side};
use crate::support::*;
use crate::table::{print_line, summary};

const PAIRS: usize = 60;
/// The two-sided 95% point of Student's t, for 40 pairs and more.
const T_95: f64 = 2.02;
const BURST: Duration = Duration::from_millis(400);
const CALLERS: usize = 64;

/// Each pair has two new clusters, which take turns in an order that cancels a steady drift.
pub fn in_pairs() {
    let mut rates = Both::new(|_| Vec::new());
    let mut inits_cpu = Both::new(|_| Vec::new());
    for pair in 0..PAIRS {
        let [a, b] = if pair % 2 == 0 { [Side::UnderTest, Side::Baseline] } else { [Side::Baseline, Side::UnderTest] };
        let mut clusters = Both::new(Side::new_cluster);
        let mut writes = Both::new(|_| 0);
        let cpu = |cluster: &Cluster| cluster.members[..3].iter().map(Member::pid).map(cpu_time).sum::<Duration>();
        let mut cpu_before = Both::new(|side| cpu(clusters.of(side)));
        let turns = [a, b, b, a, b, a, a, b];
        for side in turns {
            let cluster = clusters.of(side);
            *writes.of(side) += block_on(load_leader(cluster, cluster.leader(3), BURST));
        }
        let loaded = BURST * turns.len() as u32 / 2;
        for side in [a, b] {
            rates.of(side).push(*writes.of(side) as f64 / 1e3 / loaded.as_secs_f64());
            inits_cpu.of(side).push(percent_of_a_core(cpu(clusters.of(side)) - *cpu_before.of(side), loaded));
        }
    }

    let ratios: Vec<_> = rates.under_test.iter().zip(&rates.baseline).map(|(ours, theirs)| ours / theirs).collect();
    let print = |what: &str, values: Both<Vec<f64>>, unit| {
        print_line(what, &summary(values.under_test, unit), &summary(values.baseline, unit), "");
    };
    print(&format!("thousands of writes, from {CALLERS} callers"), rates, "/s");
    print("the three inits' CPU meanwhile", inits_cpu, "%");
    print_line(&format!("mean difference in {PAIRS} pairs (95% interval)"), &interval(&ratios), "", "within 2%");
}

/// Ratios are averaged as logarithms, so that neither side is favoured.
pub fn interval(ratios: &[f64]) -> String {
    let count = ratios.len() as f64;
    let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / count;
    let variance = ratios.iter().map(|ratio| (ratio.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = T_95 * (variance / count).sqrt();
    let [middle, least, most] = [mean, mean - margin, mean + margin].map(|log| 100.0 * log.exp_m1());
    format!("{middle:+.1}% ({least:+.1} to {most:+.1})")
}

/// Gives the number of writes that the leader took.
pub async fn load_leader(cluster: &Cluster, leader: usize, burst: Duration) -> usize {
    let etcd = cluster.access.connect(cluster[leader].client_url()).await.unwrap();
    let end = Instant::now() + burst;
    let caller = async |number: usize| {
        let mut client = etcd.kv_client();
        let mut writes = 0;
        while Instant::now() < end {
            client.put(format!("{number}/{writes}"), [0; 256], None).await.unwrap();
            writes += 1;
        }
        writes
    };
    futures_util::future::join_all((0..CALLERS).map(caller)).await.into_iter().sum()
}
