//! A snapshot store that stops answering, or crawls.

use std::path::Path;

use crate::support::*;

/// Puts the store in MinIO, behind a link that the test makes of the listener.
fn s3_behind<T>(cluster: &mut Cluster, link: impl FnOnce(std::net::TcpListener, (&str, u16)) -> T) -> (S3, T) {
    let mut s3 = S3::new(cluster, false);
    s3.start().serve(cluster, "prod");
    let address = cluster.address(201);
    let link = link(cluster.listen(&address, S3::PORT), (&s3.server.address, S3::PORT));
    cluster.set("AWS_ENDPOINT_URL", format!("http://{address}:{}", S3::PORT));
    (s3, link)
}

/// It waits for every snapshot that etcd is still sending.
fn defragment(member: &Member) {
    member.run(&["etcdctl", "defrag", "--command-timeout=40s"]).succeeds();
}

#[test]
fn a_save_goes_on_when_its_directory_answers_again() {
    let mut cluster = Cluster::plain(1);
    let store = cluster.path("snapshots");
    let switch = cluster[0].hang_under(&store);
    cluster.form_until_ready(1);
    switch.hang();
    std::thread::scope(|scope| {
        let save = scope.spawn(|| cluster.save(0));
        until("the save is blocked", || !switch.blocked_calls().is_empty());
        assert!(!store.exists());
        switch.unhang();
        assert!(Path::new(&save.join().unwrap()).is_file());
    });
}

#[test]
fn a_directory_that_hangs_in_mid_save_holds_up_no_defragmentation() {
    let mut cluster = Cluster::plain(1);
    let store = cluster.path("snapshots");
    let switch = cluster[0].hang_under(&store);
    cluster.form(1);
    cluster.fill(0, 10);
    switch.hang();
    cluster.stop(0..1, SIGTERM).set("HANG_CALLS", "write").set("ETCD_INIT_SNAPSHOT_INTERVAL", "5s").start(0..1);
    until("the save is blocked", || !switch.blocked_calls().is_empty());
    defragment(&cluster[0]);
    cluster[0].logs(&["The scheduled snapshot failed", store.to_str().unwrap(), "no progress"]);
    cluster.put(0, "key", "value");

    switch.unhang();
    cluster[0].logs(&["Saved the scheduled snapshot"]);
    until("the dropped save leaves nothing", || !listing(&store).iter().any(|line| line.contains(".partial-")));
    switch.spared_the_main_thread();
}

#[test]
fn s3_that_hangs_in_mid_save_ends_the_save() {
    let mut cluster = Cluster::plain(1);
    let _s3 = s3_behind(&mut cluster, |listener, server| Proxy::hang_after(listener, server, 1 << 20));
    cluster.form(1);
    cluster.fill(0, 14);
    cluster[0].run(&["snapshot", "save"]).fails_saying(&["s3://backups/prod", "no progress for 15 s"]);
    defragment(&cluster[0]);
}

/// One of two members is lost, and the store hangs from then on.
fn a_reset_overrules_the_store(cluster: &mut Cluster, store: &str, hang: impl FnOnce()) {
    cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(2);
    cluster.put(0, "key", "value");
    cluster.stop(1..2, SIGKILL).wipe(1..2);
    hang();
    cluster.start(1..2)[1].logs(&["Waiting", "the snapshot store is unknown", store]);
    let told = cluster[0].run(&["reset", "--yes"]).succeeds().out;
    assert!(told.contains("This goes ahead although the snapshot store is unknown"), "{told}");
    cluster.settles(0..2);
    assert_eq!(cluster.get(1, "key").as_deref(), Some("value"));
    cluster.stop(0..2, SIGTERM);
}

#[test]
fn a_recovery_names_s3_that_never_answers_and_a_reset_goes_on() {
    let mut cluster = Cluster::plain(2);
    let (_s3, link) = s3_behind(&mut cluster, Proxy::new);
    a_reset_overrules_the_store(&mut cluster, "s3://backups/prod", || link.cut());
}

#[test]
fn a_recovery_names_a_directory_that_hangs_and_a_reset_goes_on() {
    let mut cluster = Cluster::plain(2);
    let store = cluster.path("snapshots");
    let switches = [0, 1].map(|index| cluster[index].hang_under(&store));
    a_reset_overrules_the_store(&mut cluster, store.to_str().unwrap(), || switches.iter().for_each(|one| one.hang()));
    switches.iter().for_each(|switch| switch.spared_the_main_thread());
}

#[test]
fn a_start_up_snapshot_that_hangs_is_named_and_then_used() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "value");
    let snapshot = cluster.save_snapshot(0, "seed");
    let directory = snapshot.parent().unwrap();
    let switch = cluster.stop(0..1, SIGKILL).wipe(0..1)[0].hang_under(directory);
    cluster.set("ETCD_START_FROM_SNAPSHOT", "yes").set("ETCD_INIT_SNAPSHOTS_DIR", directory);
    switch.hang();
    cluster.set("ETCD_INIT_SNAPSHOT_FILENAME", "seed").start(0..1)[0].logs(&["Waiting", "seed", "no progress"]);
    switch.unhang();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    switch.spared_the_main_thread();
}

#[test]
fn metrics_answer_while_the_store_hangs_and_follow_it_afterwards() {
    let mut cluster = Cluster::plain(1);
    let store = cluster.path("snapshots");
    let switch = cluster[0].hang_under(&store);
    cluster.with_http().form(1);
    cluster.save(0);
    switch.hang();
    let shows_snapshot = || cluster[0].fetch("/metrics").1.contains("last_snapshot_size_bytes");
    assert!(!shows_snapshot());
    cluster[0].logs(&[store.to_str().unwrap(), "no progress"]);
    switch.unhang();
    until("the snapshot shows", shows_snapshot);
}

/// Each transfer takes longer than S3 may stay silent.
#[test]
fn slow_transfers_finish_and_show_their_progress() {
    let mut cluster = Cluster::plain(1);
    let (_s3, ()) = s3_behind(&mut cluster, |listener, to| Proxy::throttle(listener, to, 180_000));
    cluster.with_http().set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    cluster.fill(0, 2);
    cluster.put(0, "key", "value");
    let object = cluster.save(0);
    // A download would take longer than `status` waits, so this passes only if the sidecar vouches for the file.
    eventually("status shows the snapshot", || {
        let backups = cluster[0].run(&["status", "--json"]).json()["backups"].clone();
        if backups["last_snapshot"].is_string() { Ok(()) } else { Err(backups) }
    });
    cluster.stop(0..1, SIGKILL).wipe(0..1).start(0..1);

    let work = eventually("the download shows", || {
        let work = cluster[0].run(&["status", "--json"]).json()["work"][0].clone();
        if work["seconds_left"].is_u64() { Ok(work) } else { Err(work) }
    });
    assert_eq!(work["what"], format!("Downloading {object}"));
    assert!(work["bytes_done"].as_u64() < work["bytes_total"].as_u64() && work["bytes_per_second"] != 0, "{work}");
    assert!(cluster[0].run(&["status"]).out.contains(&format!("Downloading {object}: ")));
    assert!(cluster[0].fetch("/status").1.contains("bytes_per_second"));
    cluster[0].logs(&["Downloading", &object, " of ", "KiB/s", " left"]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
    assert!(!cluster[0].log().contains("the snapshot store is unknown"));
}

/// The parts fill every buffer, and the last bytes of each take longer to leave than a store may take nothing.
#[test]
fn a_save_in_parts_over_a_crawling_link_ends_only_after_minutes() {
    let mut cluster = Cluster::plain(1);
    let (s3, ()) = s3_behind(&mut cluster, |listener, to| Proxy::throttle(listener, to, 160_000));
    cluster.form(1);
    cluster.fill(0, 18);
    cluster.save(0);
    assert_eq!(s3.list("prod").len(), 1);
}
