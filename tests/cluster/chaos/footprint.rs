//! Whether the init that runs throughout leaks open files or memory.
//!
//! It is measured after each round. It leaks if the least that it held in the last quarter of the
//! rounds is above the most that it held in the first quarter, by more than a slack. A peak passes,
//! as does a figure that goes up and down with the cluster's size or its leader; a rising floor fails.

use crate::support::*;

/// With fewer, one busy moment could fill a quarter.
const FEWEST_ROUNDS: usize = 12;
/// The first quarter may never see the init lead five members, with a connection to each.
const OPEN_FILES_SLACK: f64 = 8.0;
/// The heap and the stacks grow a little as rare paths first run, and more so in a debug build.
const OWN_MIB_SLACK: f64 = 1.0;

pub struct Footprint {
    resident_mib: f64,
    /// The part that is not from a file. The rest is code, which comes and goes with the page cache.
    own_mib: f64,
    open_files: f64,
}

impl Footprint {
    pub fn of(member: &Member) -> Self {
        let pid = member.pid();
        Self {
            resident_mib: memory_mib(pid, "VmRSS:").unwrap(),
            own_mib: memory_mib(pid, "RssAnon:").unwrap(),
            open_files: std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as f64,
        }
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    TooFewRounds,
    Flat,
    Leaks(Vec<String>),
}

/// Prints the figures, and fails on a leak.
pub fn check(rounds: &[Footprint]) {
    for (quarter, samples) in rounds.chunks(rounds.len().div_ceil(4).max(1)).enumerate() {
        println!("measured: the spared init, in quarter {}: {}", quarter + 1, summary(samples));
    }
    let count = rounds.len();
    match judge(rounds) {
        Verdict::TooFewRounds => {
            println!("measured: leaks were not judged: that takes {FEWEST_ROUNDS} rounds, and this run had {count}")
        }
        Verdict::Flat => println!("measured: the spared init's open files and own pages stayed flat in {count} rounds"),
        Verdict::Leaks(leaks) => panic!("the spared init leaks: {}", leaks.join("; ")),
    }
}

fn judge(rounds: &[Footprint]) -> Verdict {
    if rounds.len() < FEWEST_ROUNDS {
        return Verdict::TooFewRounds;
    }
    let quarter = rounds.len() / 4;
    let leak = |what: &str, figure: fn(&Footprint) -> f64, slack: f64| {
        let most_at_first = rounds[..quarter].iter().map(figure).fold(f64::MIN, f64::max);
        let least_at_last = rounds[rounds.len() - quarter..].iter().map(figure).fold(f64::MAX, f64::min);
        (least_at_last > most_at_first + slack)
            .then(|| format!("{what} rose from at most {most_at_first:.1} to at least {least_at_last:.1}"))
    };
    let files = leak("open files", |round| round.open_files, OPEN_FILES_SLACK);
    let pages = leak("own MiB", |round| round.own_mib, OWN_MIB_SLACK);
    let leaks: Vec<_> = files.into_iter().chain(pages).collect();
    if leaks.is_empty() { Verdict::Flat } else { Verdict::Leaks(leaks) }
}

fn summary(samples: &[Footprint]) -> String {
    let median_and_most = |figure: fn(&Footprint) -> f64| {
        let mut values: Vec<_> = samples.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        format!("{:.1} (most {:.1})", values[values.len() / 2], values[values.len() - 1])
    };
    let resident = median_and_most(|sample| sample.resident_mib);
    let own = median_and_most(|sample| sample.own_mib);
    let files = median_and_most(|sample| sample.open_files);
    format!("{resident} MiB resident, {own} MiB of it not from a file, {files} open files")
}

mod tests {
    use super::*;

    const STEADY: Footprint = Footprint { resident_mib: 5.0, own_mib: 1.5, open_files: 18.0 };

    fn series(rounds: u32, after_round: impl Fn(f64) -> Footprint) -> Vec<Footprint> {
        (0..rounds).map(f64::from).map(after_round).collect()
    }

    #[test]
    fn a_file_left_open_in_each_round_is_a_leak() {
        let rounds = series(40, |round| Footprint { open_files: 18.0 + round, ..STEADY });
        assert_eq!(judge(&rounds), Verdict::Leaks(vec!["open files rose from at most 27.0 to at least 48.0".into()]));
    }

    #[test]
    fn memory_kept_in_each_round_is_a_leak() {
        let rounds = series(40, |round| Footprint { own_mib: 1.5 + round / 10.0, ..STEADY });
        assert_eq!(judge(&rounds), Verdict::Leaks(vec!["own MiB rose from at most 2.4 to at least 4.5".into()]));
    }

    #[test]
    fn warming_up_and_a_late_peak_are_no_leak() {
        let mut rounds = series(40, |round| Footprint {
            resident_mib: 5.0 + round,
            own_mib: 1.5 + round.min(20.0) / 50.0,
            open_files: 18.0 + round % 5.0,
        });
        rounds[39] = Footprint { own_mib: 9.0, open_files: 60.0, ..STEADY };
        assert_eq!(judge(&rounds), Verdict::Flat);
    }

    #[test]
    fn a_short_run_is_not_judged() {
        let leaking = |round: f64| Footprint { open_files: 10.0 * round, ..STEADY };
        assert_eq!(judge(&series(11, leaking)), Verdict::TooFewRounds);
        assert!(matches!(judge(&series(12, leaking)), Verdict::Leaks(_)));
    }
}
