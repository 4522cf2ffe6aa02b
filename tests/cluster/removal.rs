//! Members that were removed, and their set-aside data.

use std::fs;

use crate::support::*;

crate::plain_and_secure!(a_member_removed_while_running_parks_and_rejoins_when_restarted);
crate::on_each_version!(a_member_removed_while_down_rejoins_in_one_process);

fn a_member_removed_while_running_parks_and_rejoins_when_restarted(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let ids = cluster.form(3);
    let writer = cluster.writer();
    cluster[2].logs(&["is a voter"]);
    cluster.remove_by_hand(0, ids["m-2"]);
    cluster[2].logs(&["Waiting", "was removed from cluster", "parked", "Restart it"]);
    cluster[2].run(&["health", "live"]).succeeds();
    writer.makes_progress();
    cluster.settles(0..2);
    assert!(cluster[2].set_aside().is_empty());

    cluster[2].stop(SIGTERM);
    assert_ne!(cluster.start(2..3).settles(0..3)["m-2"], ids["m-2"]);
    cluster.holds_all_of(writer, 0..3);

    let copy = cluster[2].set_aside().pop().unwrap();
    assert!(copy.join("member/wal").exists() && copy.join("member/snap/db").exists());
    let listed = &cluster[2].run(&["status", "--json"]).succeeds().json()["set_aside"][0];
    assert!(listed["path"] == copy.to_str().unwrap() && listed["bytes"].as_u64() > Some(0), "{listed}");
    cluster[2].run(&["set-aside", "clear"]).fails_saying(&["--yes"]);
    assert!(copy.exists());
    cluster[2].run(&["set-aside", "clear", "--yes"]).succeeds();
    assert!(!copy.exists() && cluster[2].has_data());
}

/// etcd can panic once it has been removed, and a stop hook removes it just before the stop.
#[test]
fn a_removed_member_whose_etcd_fails_in_a_stop_exits_0_though_a_peer_is_silent() {
    let fail_when_released = r#"[ "$1" = --version ] || {
  trap 'until [ -e "$0.release" ]; do sleep 0.05; done; exit 2' TERM
  "$etcd" "$@" & wait $!; exit
}"#;
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form(3);
    cluster.stop(2..3, SIGTERM)[2].set("ETCD_INIT_STOP_TIMEOUT", "1h").wrap_etcd(fail_when_released);
    cluster.start(2..3).settles(0..3);
    cluster[2].signal(SIGTERM);
    cluster[2].logs(&["Stopping etcd, as asked"]);
    cluster.remove_by_hand(0, ids["m-2"]);
    cluster.settles(0..2);

    freeze(cluster[1].etcd_pid());
    fs::write(cluster[2].home.join("wrapper.release"), "").unwrap();
    assert_eq!(cluster[2].exit_code(), 0);
}

fn removed_while_down(version: &str, prepare: impl FnOnce(&mut Member)) -> Cluster {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    prepare(&mut cluster[2]);
    let ids = cluster.form(3);
    cluster[2].stop(SIGKILL);
    cluster.remove_by_hand(0, ids["m-2"]);
    cluster
}

fn a_member_removed_while_down_rejoins_in_one_process(version: &str) {
    let mut cluster = removed_while_down(version, |member| {
        let wal_dir = member.home.join("other-disk/wal");
        member.set("ETCD_WAL_DIR", wal_dir);
    });
    cluster.start(2..3).settles(0..3);
    let copy = cluster[2].set_aside().pop().unwrap();
    assert!(copy.join("member/snap/db").exists() && copy.join("wal").read_dir().unwrap().count() > 0);
}

#[test]
fn a_removed_member_keeps_its_data_while_its_cluster_has_no_quorum() {
    let mut cluster = removed_while_down(main_etcd(), |_| ());
    cluster[1].stop(SIGKILL);
    cluster[2].start().logs(&["Waiting", "keeps its data until that cluster has quorum"]);
    assert!(cluster[2].set_aside().is_empty());
    cluster.start(1..2).settles(0..3);
}

#[test]
fn a_full_volume_is_named_and_waited_out() {
    let mut cluster = removed_while_down(main_etcd(), |_| ());
    // Room for one copy with its two WAL files, and not for a second until the filler goes.
    cluster[2].prelude = "mv data saved; mkdir data; mount -t tmpfs -o size=300m tmpfs data; cp -a saved/. data; \
                          fallocate -l 100m data/filler"
        .into();
    cluster[2].start().logs(&["Waiting", "the volume is too full", "MiB more are needed", "set-aside clear"]);
    fs::remove_file(format!("/proc/{}/root{}/filler", cluster[2].pid(), cluster[2].data_dir().display())).unwrap();
    cluster.settles(0..3);
}

#[test]
fn a_pause_stops_changes_but_not_etcd() {
    let mut cluster = removed_while_down(main_etcd(), |_| ());
    cluster[2].run(&["pause"]).succeeds();
    cluster[2].start().logs(&["Waiting", "was removed", "paused", "etcd-init resume"]);
    assert!(cluster[2].set_aside().is_empty());

    cluster.stop(1..2, SIGTERM)[1].set("ETCD_INIT_PAUSE", "yes").start();
    cluster.settles(0..2);
    assert!(cluster[1].run(&["prestop"]).succeeds().err.contains("paused"));
    cluster[2].run(&["resume"]).succeeds();
    cluster.settles(0..3);
}

crate::plain_and_secure!(swapped_volumes_name_both_identities_and_wait);

fn swapped_volumes_name_both_identities_and_wait(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let ids = cluster.form(3);
    let writer = cluster.writer();
    writer.makes_progress();
    let entries = cluster.entries(0);
    let swap = |cluster: &Cluster| {
        let (first, second, spare) = (cluster[1].data_dir(), cluster[2].data_dir(), cluster.path("spare"));
        [(&first, &spare), (&second, &first), (&spare, &second)].iter().for_each(|(from, to)| move_tree(from, to));
    };
    swap(cluster.stop(1..3, SIGTERM));
    cluster.start(1..3);
    for index in 1..3 {
        cluster[index].logs(&[
            "Waiting: this volume belongs to",
            &format!("m-1 (id {:x})", ids["m-1"]),
            &format!("m-2 (id {:x})", ids["m-2"]),
        ]);
    }
    swap(cluster.stop(1..3, SIGTERM));
    cluster.start(1..3).settles(0..3);
    assert_eq!(cluster.entries(0), entries);
    cluster.holds_all_of(writer, 0..3);
}
