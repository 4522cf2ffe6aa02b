//! Has etcd 3.6 and 3.7 write the files and lines in `tests/recorded/`, by which the init's readers are tested where those
//! versions cannot be had. `UPDATE_EXPECT=1` replaces the ones that are there.

use std::fs;
use std::path::Path;
use std::process::Command;

use etcd_client::AlarmType;

use super::*;

on_current_versions!(it_still_writes_what_was_recorded);

/// The start of each message that is kept. A line's name is what the reader's test goes by.
const LINES: [(&str, &str); 9] = [
    ("elected", "raft.node: "),
    ("added", "added member"),
    ("promoted", "promote member"),
    ("connected", "established TCP streaming connection"),
    ("receiving", "receiving database snapshot"),
    ("applying", "applying snapshot"),
    ("applied", "applied snapshot"),
    ("closed", "stopping serving peer traffic"),
    ("ordinary", "starting an etcd server"),
];

fn it_still_writes_what_was_recorded(version: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let name = format!("etcd-3.{}", minor_of(version));
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded").join(name);
    let into = if std::env::var_os("UPDATE_EXPECT").is_some() { &recorded } else { scratch.path() };
    fs::create_dir_all(into).unwrap();
    let fatal = record_files(version, into);
    let lines = record_lines(version) + &fatal;
    fs::write(into.join("lines.tsv"), &lines).unwrap();

    let messages = |lines: &str| -> Vec<String> {
        let message =
            |line: &str| line.split_once("\"msg\":\"").unwrap().1.split(['"', ':']).next().unwrap().to_owned();
        lines.lines().map(message).collect()
    };
    assert_eq!(messages(&lines), messages(&fs::read_to_string(recorded.join("lines.tsv")).unwrap()));
}

/// A lone member that has come from 3.5, with 30 keys, a password and an alarm. Gives the line with which the etcd after
/// it, or else the one before, ends on that data.
fn record_files(version: &str, into: &Path) -> String {
    let mut cluster = formed_on(1, etcd_3(5), Security::Password);
    (6..=minor_of(version)).for_each(|minor| _ = upgrade(&mut cluster, 1, etcd_3(minor)));
    cluster[0].run(&["pause"]).succeeds();
    write_keys(&cluster, 0..30);
    let id = cluster.settles(0..1)["m-0"];
    cluster.raise_alarm(0, AlarmType::Nospace, id);
    let snapshot = cluster.save_snapshot(0, "snapshot.db");
    cluster.stop(0..1, SIGTERM);
    let mut tar = Command::new("tar");
    tar.args(["--zstd", "--sparse", "--owner=0", "--group=0", "--exclude=*.tmp", "-cf"])
        .arg(into.join("files.tar.zst"));
    tar.arg("-C").arg(cluster[0].data_dir()).arg("member").arg("-C").arg(snapshot.parent().unwrap()).arg("snapshot.db");
    Ran::of(&mut tar).succeeds();

    let other = etcd_3(if minor_of(version) == 6 { 7 } else { 6 });
    cluster[0].use_etcd(other).start_bare().exit_code();
    let is_fatal =
        |line: &&str| ["fatal", "panic"].iter().any(|level| line.starts_with(&format!("{{\"level\":\"{level}")));
    format!("other-version\t{}\n", cluster[0].log().lines().find(is_fatal).unwrap())
}

/// From a restored member, and one that joins it by a raft snapshot.
fn record_lines(version: &str) -> String {
    let mut cluster = formed_on(1, version, Security::Plain);
    cluster.save(0);
    cluster.stop(0..1, SIGKILL).wipe(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);
    cluster.list(0..2).start(1..2).settles(0..2);
    cluster.stop(1..2, SIGTERM);
    let log = (cluster[0].log() + &cluster[1].log()).replace(cluster.path("").to_str().unwrap(), "/");
    let line = |(name, start): &(&str, &str)| {
        let line = log.lines().find(|line| line.contains(&format!("\"msg\":\"{start}")));
        format!("{name}\t{}\n", line.unwrap_or_else(|| panic!("etcd {version} does not say {start:?}")))
    };
    LINES.iter().map(line).collect()
}
