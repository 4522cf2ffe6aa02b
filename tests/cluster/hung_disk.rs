//! A data volume that stops answering the init.

use std::fs;
use std::path::Path;

use crate::support::*;

/// Leaves a process behind for PID 1 to inherit. It ends when it is killed.
const ORPHAN: &str = "(sleep 3600 &)";

/// While the volume hangs, the init answers its probes, reaps, and stops when asked.
fn stays_pid_1(member: &mut Member, switch: &Hang) {
    until("a call hangs", || {
        let _may_time_out = http(&format!("{}:{HTTP_PORT}", member.address), "GET /metrics", "");
        !switch.blocked_calls().is_empty()
    });
    switch.spared_the_main_thread();
    assert_eq!(member.fetch("/livez").0, 200);

    let is_orphan = |pid: &_| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n");
    let orphan = children_of(member.pid()).into_iter().find(is_orphan).unwrap();
    nix::sys::signal::kill(orphan, SIGKILL).unwrap();
    until("the orphan is reaped", || !Path::new(&format!("/proc/{orphan}")).exists());

    member.stop(SIGTERM);
    switch.spared_the_main_thread();
}

fn with_volume_that_can_hang(member: &mut Member) -> Hang {
    member.prelude = ORPHAN.to_owned();
    member.hang_under(member.data_dir())
}

#[test]
fn a_serving_member_goes_on_while_its_volume_hangs() {
    let mut cluster = Cluster::plain(1);
    let switch = with_volume_that_can_hang(&mut cluster[0]);
    cluster.with_http().form_until_ready(1);
    switch.hang();
    stays_pid_1(&mut cluster[0], &switch);
}

#[test]
fn a_waiting_member_goes_on_while_its_volume_hangs() {
    let mut cluster = Cluster::plain(3);
    let switch = with_volume_that_can_hang(&mut cluster[0]);
    cluster.with_http()[0].start().logs(&["Waiting: no answer from"]);
    switch.hang();
    stays_pid_1(&mut cluster[0], &switch);
}

#[test]
fn a_member_without_quorum_goes_on_while_its_volume_hangs() {
    let mut cluster = Cluster::plain(2);
    let switch = with_volume_that_can_hang(&mut cluster[0]);
    cluster.with_http().form_until_ready(2);
    cluster.stop(0..2, SIGKILL)[0].start().logs(&["serving peer traffic"]);
    switch.hang();
    stays_pid_1(&mut cluster[0], &switch);
}

/// With authentication on, this version shows its alarms only in its db.
#[test]
fn probes_that_read_a_hung_volume_are_answered_and_share_one_thread() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    let db = cluster[0].db();
    let switch = cluster[0].hang_under(db);
    cluster.with_http().form_until_ready(1);
    switch.hang();
    until("a probe's read hangs", || cluster[0].fetch("/readyz").0 == 200 && !switch.blocked_calls().is_empty());
    const PROBES: usize = 8;
    (0..PROBES).for_each(|_| until("it is ready", || cluster[0].fetch("/readyz").0 == 200));
    // Each task may have one call of its own.
    assert!(switch.blocked_calls().len() < PROBES / 2, "{:?}", switch.blocked_calls());
    switch.spared_the_main_thread();
}

#[test]
fn a_member_whose_volume_hangs_is_not_defragmented() {
    let mut cluster = Cluster::plain(2);
    let switch = with_volume_that_can_hang(&mut cluster[1]);
    cluster.form_until_ready(2);
    switch.hang();
    cluster[0].run(&["defrag"]).fails_saying(&["the volume of m-1", "does not answer"]);
    assert!(!cluster[1].log().contains("defragmenting"));
    switch.spared_the_main_thread();
}

/// The checks before a start run on the main thread.
#[test]
fn a_volume_that_hangs_from_the_start_does_not_outlast_a_stop() {
    let mut cluster = Cluster::plain(1);
    let switch = with_volume_that_can_hang(&mut cluster[0]);
    switch.hang();
    cluster.start(0..1);
    until("a call hangs", || !switch.blocked_calls().is_empty());
    cluster[0].stop(SIGTERM);
}
