//! Repeats a measurement on both sides, and prints its rows.

use crate::side::{Both, Side};
use crate::support::main_etcd;

pub struct Row<'a> {
    pub what: &'a str,
    pub unit: &'a str,
    pub target: &'a str,
}

pub fn print_heading() {
    println!("etcd {}; median (least to most)", main_etcd());
    if let Some(other) = Side::Baseline.init() {
        println!("The baseline is {}. Targets that are relative still refer to bare etcd.", other.display());
    }
    print_line("", "etcd-init", "baseline", "target");
}

pub fn print_line(what: &str, under_test: &str, baseline: &str, target: &str) {
    println!("{what:56}{under_test:36}{baseline:36}{target}");
}

/// `measure` gives one value for each row. The sides alternate, so that a drift of the machine hits both alike.
pub fn compare<const N: usize>(runs: usize, rows: [Row; N], measure: impl FnMut(Side) -> [f64; N]) {
    compare_and_keep(runs, rows, measure);
}

pub fn compare_and_keep<const N: usize>(
    runs: usize,
    rows: [Row; N],
    mut measure: impl FnMut(Side) -> [f64; N],
) -> Both<Vec<[f64; N]>> {
    let mut samples = Both::new(|_| Vec::new());
    for _ in 0..runs {
        samples.under_test.push(measure(Side::UnderTest));
        samples.baseline.push(measure(Side::Baseline));
    }
    for (index, row) in rows.iter().enumerate() {
        let cell = |samples: &[[f64; N]]| summary(samples.iter().map(|sample| sample[index]).collect(), row.unit);
        print_line(row.what, &cell(&samples.under_test), &cell(&samples.baseline), row.target);
    }
    samples
}

pub fn summary(mut values: Vec<f64>, unit: &str) -> String {
    values.sort_by(f64::total_cmp);
    let median = values[values.len() / 2];
    let least = values[0];
    let most = values[values.len() - 1];
    format!("{median:.2} {unit} ({least:.2} to {most:.2})")
}
