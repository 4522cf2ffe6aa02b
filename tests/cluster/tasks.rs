//! The init's tasks, when one of them panics.

use std::fs;

use crate::support::*;

fn panics_of(member: &Member, task: &str) -> Option<u64> {
    let series = format!("etcd_init_task_panics_total{{task=\"{task}\"}} ");
    member.fetch("/metrics").1.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

#[test]
fn a_task_that_panics_is_started_again_and_the_others_go_on() {
    let mut cluster = Cluster::plain(1);
    let panicking = cluster.path("panicking");
    fs::create_dir(&panicking).unwrap();
    fs::write(panicking.join("snapshot-schedule"), "").unwrap();
    // Only a debug build can be made to panic.
    cluster[0].init = INIT.into();
    cluster[0].set("TEST_PANIC_DIR", &panicking).set("ETCD_INIT_SNAPSHOT_INTERVAL", "1h");
    cluster.with_http().form_until_ready(1);
    until("the panics are counted", || panics_of(&cluster[0], "snapshot-schedule") >= Some(2));
    cluster[0].logs(&["ERROR", "A task of the init panicked", "snapshot-schedule"]);

    cluster.list(0..2).start(1..2).settles(0..2);
    cluster[0].logs(&["As leader, promoting the learner"]);
    assert_eq!(panics_of(&cluster[0], "leader"), Some(0));
    assert!(!cluster[0].log().contains("Saved the scheduled snapshot"));

    fs::remove_file(panicking.join("snapshot-schedule")).unwrap();
    cluster[0].logs(&["Saved the scheduled snapshot"]);
    assert_eq!(cluster[0].log().matches("Started etcd").count(), 1);
    cluster[0].stop(SIGTERM);
}
