//! The names that dashboards, scripts and other members rely on. Each build is brought to the same
//! state, and this tree must show every name that the release shows. It may show more.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::Build;
use crate::snapshots::with_identity;
use crate::support::*;

type Names = BTreeSet<String>;

/// One cluster of each build, in the same state.
struct Twins {
    released: Cluster,
    current: Cluster,
}

impl Twins {
    fn new(prepare: fn(Build) -> Cluster) -> Self {
        Self { released: prepare(Build::Released), current: prepare(Build::Current) }
    }

    /// The release is read once it shows all of `landmarks`, which prove that the state was reached and
    /// that `read` finds names at all.
    #[track_caller]
    fn agree_on(&self, what: &str, landmarks: &[&str], read: impl Fn(&Cluster) -> Names) {
        let showing = |cluster: &Cluster, wanted: &Names| {
            let shown = read(cluster);
            let missing: Vec<_> = wanted.difference(&shown).collect();
            if missing.is_empty() { Ok(shown) } else { Err(format!("it lacks {missing:?}, and has {shown:?}")) }
        };
        let landmarks = landmarks.iter().map(|name| name.to_string()).collect();
        let released = eventually(&format!("the release shows {what}"), || showing(&self.released, &landmarks));
        println!("{what}: {released:?}");
        eventually(&format!("this tree keeps {what}"), || showing(&self.current, &released));
    }
}

#[test]
fn a_running_member_keeps_every_name() {
    let twins = Twins::new(leader_with_something_of_everything);
    let rare_metrics = [
        r#"etcd_init_learner_lag_entries{member="m-1"}"#,
        r#"etcd_init_certificate_expiry_timestamp_seconds{option="peer-cert-file"}"#,
        "etcd_init_last_snapshot_size_bytes",
    ];
    twins.agree_on("the metrics", &rare_metrics, |cluster| metric_names(&cluster[0].fetch("/metrics").1));
    assert_each_metric_has_a_sample(&twins.released[0].fetch("/metrics").1);

    twins.agree_on("/status", &[".conditions.m-0.lastTransitionTime", ".conditions.m-1.reason"], |cluster| {
        fields(&serde_json::from_str(&cluster[0].fetch("/status").1).unwrap())
    });
    let printed_by = |cluster: &Cluster, arguments: &[&str]| fields(&cluster[0].run(arguments).succeeds().json());
    twins.agree_on("status --json", &[".members[].lag", ".set_aside[].bytes"], |cluster| {
        printed_by(cluster, &["status", "--json"])
    });
    twins.agree_on("plan --json", &[".mode"], |cluster| printed_by(cluster, &["plan", "--json"]));
    twins.agree_on("snapshot list --json", &["[].revision"], |cluster| {
        printed_by(cluster, &["snapshot", "list", "--json"])
    });
    twins.agree_on("the JSON log", &[".message"], |cluster| log_fields(&cluster[0]));

    let on_the_volume = ["before-upgrade/etcd-3.4.db", "set-aside/1-*/member", "etcd-binary.json"];
    twins.agree_on("the volume's files", &on_the_volume, |cluster| state_files(&cluster[0]));
    let in_the_store = [".etcd-init/cluster.json", "db-*-*-*_*-*-*_*", "snapshot-*-*-*_*-*-*_*.db.zst.age"];
    twins.agree_on("the store's files", &in_the_store, |cluster| file_names(&cluster.path("snapshots")));
}

/// m-0 has been upgraded and rolled back, has saved snapshots, and leads a learner that lags.
fn leader_with_something_of_everything(build: Build) -> Cluster {
    let mut cluster = build.cluster(1, Security::Plain);
    cluster.with_http().set("ETCD_INIT_LOG_FORMAT", "json").set("ETCD_INIT_LEARNER_TIMEOUT", "10m");
    cluster.authority.equip(&mut cluster.members[0], "ETCD_PEER_");
    cluster[0].use_etcd("3.4.23").start().becomes_ready();
    cluster.stop(0..1, SIGTERM)[0].use_etcd(main_etcd()).start().becomes_ready();

    let snapshot = cluster.save(0);
    let old_cluster = cluster.entries(0)[0].cluster_id;
    cluster[0].run(&["reset", "--from", &snapshot, "--yes"]).succeeds();
    until("another cluster runs", || cluster.entries(0)[0].cluster_id != old_cluster);
    cluster[0].becomes_ready();
    with_identity(&mut cluster, "identity", &[]);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").save(0);

    // The pause keeps the leader from promoting the learner before that is killed.
    cluster[0].run(&["pause"]).succeeds();
    cluster.list(0..2).start(1..2);
    until("the learner has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-1"));
    cluster[1].stop(SIGKILL);
    cluster.put(0, "key", "value");
    cluster[0].run(&["resume"]).succeeds();
    cluster
}

#[test]
fn a_waiting_member_keeps_every_name() {
    let twins = Twins::new(survivor_with_a_reset_that_waits);
    let in_the_answer = [".own_data.log.last_index", ".reset.chosen.history.revision", ".members[].name"];
    twins.agree_on("the waiting room's answer", &in_the_answer, |cluster| {
        let answer = eventually("the waiting room answers", || {
            let (_, body) = http(cluster[0].peer_url(), "GET /etcd-init/member", "")?;
            std::io::Result::Ok(serde_json::from_str(&body)?)
        });
        fields(&answer)
    });

    // An earlier pause would have held up the reset.
    twins.released[0].run(&["pause"]).succeeds();
    twins.current[0].run(&["pause"]).succeeds();
    let on_the_volume = ["journal.json", "paused", "reset.db", "reset.json"];
    twins.agree_on("the volume's files", &on_the_volume, |cluster| state_files(&cluster[0]));
}

/// m-0 has fenced itself for a reset. A member looks at its sources only once the whole roster answers,
/// so m-1 runs too, and a reset that conflicts keeps both from founding.
fn survivor_with_a_reset_that_waits(build: Build) -> Cluster {
    let mut cluster = build.cluster(1, Security::Plain);
    cluster.form_until_ready(1);
    let snapshot = cluster.save(0);
    cluster.stop(0..1, SIGTERM).list(0..2)[0].run(&["reset", "--from", &snapshot, "--yes"]).succeeds();
    cluster[1].run(&["reset", "--empty", "--yes"]).succeeds();
    cluster.start(0..2)[0].logs(&["Waiting", "name different sources"]);
    cluster
}

/// From the samples: `name`, and `name{label="value"}` for each label apart, so that one may be added.
fn metric_names(text: &str) -> Names {
    let mut names = Names::new();
    for sample in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (series, _value) = sample.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        names.insert(name.to_owned());
        names.extend(labels.trim_end_matches('}').split_terminator(',').map(|label| format!("{name}{{{label}}}")));
    }
    names
}

/// A metric with no sample would escape the comparison.
fn assert_each_metric_has_a_sample(text: &str) {
    let sampled = metric_names(text);
    for declared in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(sampled.contains(declared), "the test must give {declared} a sample:\n{text}");
    }
}

/// The path of each field, such as `.members[].name`.
fn fields(value: &Value) -> Names {
    let mut paths = Names::new();
    match value {
        Value::Object(object) => {
            for (name, inner) in object {
                paths.insert(format!(".{name}"));
                paths.extend(fields(inner).iter().map(|path| format!(".{name}{path}")));
            }
        }
        Value::Array(items) => paths.extend(items.iter().flat_map(fields).map(|path| format!("[]{path}"))),
        _ => {}
    }
    paths
}

/// etcd's lines share the stream, and only they name a `caller`.
fn log_fields(member: &Member) -> Names {
    let log = member.whole_log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line.get("caller").is_none()).flat_map(|line| fields(&line)).collect()
}

fn state_files(member: &Member) -> Names {
    let mut names = file_names(&member.data_dir().join("etcd-init"));
    // A replay's work place comes and goes, and what is inside `member/` is etcd's.
    names.retain(|name| !name.starts_with("staging") && !name.contains("/member/"));
    names
}

/// Each path below `directory`.
fn file_names(directory: &Path) -> Names {
    let mut names = Names::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = without_times_and_ids(entry.file_name().to_str().unwrap());
        names.extend(file_names(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        names.insert(name);
    }
    names
}

/// Puts `*` for each decimal or hexadecimal number of several digits, as those differ between runs.
fn without_times_and_ids(name: &str) -> String {
    const SEPARATORS: [char; 3] = ['-', '_', '.'];
    let mask = |part: &str| {
        let word = part.trim_end_matches(SEPARATORS);
        let is_number = word.len() > 1 && word != "db" && word.chars().all(|letter| letter.is_ascii_hexdigit());
        if is_number { part.replacen(word, "*", 1) } else { part.to_owned() }
    };
    name.split_inclusive(SEPARATORS).map(mask).collect()
}
