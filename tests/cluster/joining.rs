//! Members with no data that meet a running cluster.

use rcgen::ExtendedKeyUsagePurpose::ServerAuth;

use crate::support::*;

crate::plain_and_secure!(
    newcomers_that_are_cut_off_never_found_and_join_after_the_partition,
    a_joiner_killed_at_each_step_finishes,
    a_joiner_that_never_returns_is_evicted,
    it_joins_a_cluster_of_plain_etcd
);
crate::on_each_version!(
    it_follows_a_manual_member_add,
    a_joiner_that_takes_a_raft_snapshot_is_restarted_out_of_its_stall
);

fn newcomers_that_are_cut_off_never_found_and_join_after_the_partition(security: Security) {
    let mut cluster = Cluster::new(1, main_etcd(), security);
    let (public, private) = (cluster[0].address.clone(), cluster.address(100));
    let link = Proxy::new(cluster.listen(&public, PEER_PORT), (&private, PEER_PORT));
    let listen = cluster[0].peer_url().replace(&public, &private);
    cluster[0].set("ETCD_LISTEN_PEER_URLS", listen);
    cluster.set("ETCD_INITIAL_CLUSTER_STATE", "new").form(1);
    let writer = cluster.writer();

    link.cut();
    cluster.list(0..3).start(1..3);
    for index in 1..3 {
        // They see each other, and wait for the first alone.
        cluster[index].logs(&["Waiting: no answer from m-0", "no answer in time"]);
    }
    until("the reminder", || cluster[1].log().matches("Waiting: no answer from m-0").count() >= 3);
    assert!(!cluster[1].has_data() && !cluster[2].has_data());
    link.heal();
    cluster.settles(0..3);
    cluster.holds_all_of(writer, 0..3);
}

fn a_joiner_killed_at_each_step_finishes(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    cluster.form(3);
    let writer = cluster.writer();
    let lines = [
        "Removing this member's old entry",
        "Adding this member as a learner",
        "The member will try to join",
        "Started etcd",
        "opened backend db",
    ];
    for line in lines {
        cluster.stop(2..3, SIGKILL).wipe(2..3);
        // Left to the joiner, so that it logs each step.
        (0..2).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
        cluster[2].start().logs(&[line]);
        cluster[2].stop(SIGKILL);
        (0..2).for_each(|index| drop(cluster[index].run(&["resume"]).succeeds()));
        cluster.start(2..3).settles(0..3);
    }

    // As a learner that has caught up, with its data and then without.
    for loses_its_data in [false, true] {
        (0..2).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
        cluster.stop(2..3, SIGKILL).wipe(2..3).start(2..3);
        until("it has announced itself", || {
            cluster.entries(0).iter().any(|entry| entry.name == "m-2" && entry.learner)
        });
        cluster[2].stop(SIGKILL);
        if loses_its_data {
            cluster[2].wipe();
        }
        (0..2).for_each(|index| drop(cluster[index].run(&["resume"]).succeeds()));
        cluster.start(2..3).settles(0..3);
    }
    cluster.holds_all_of(writer, 0..3);
}

fn a_joiner_that_never_returns_is_evicted(security: Security) {
    let mut cluster = Cluster::new(1, main_etcd(), security);
    cluster.set("ETCD_INIT_LEARNER_TIMEOUT", "5s").form(1);
    let writer = cluster.writer();
    cluster[0].run(&["pause"]).succeeds();
    cluster.list(0..3).start(1..2);
    until("it has announced itself", || cluster.entries(0).iter().any(|entry| entry.name == "m-1"));
    cluster[1].stop(SIGKILL);
    cluster[2].start().logs(&["Waiting: queued behind the learner m-1"]);

    cluster[0].run(&["resume"]).succeeds();
    cluster.settles([0, 2]);
    cluster[0].logs(&["evicting the learner m-1", "does not answer"]);
    assert!(!cluster[2].log().contains("Asking the leader"), "the leader's init promoted it");
    cluster.start(1..2).settles(0..3);
    cluster.holds_all_of(writer, 0..3);
}

fn it_joins_a_cluster_of_plain_etcd(security: Security) {
    let mut cluster = Cluster::new(2, main_etcd(), security);
    cluster.members[..2].iter_mut().for_each(|member| _ = member.start_bare());
    if let Some(password) = cluster.access.password.take() {
        cluster.settles(0..2);
        cluster.enable_authentication_by_hand(0, &password);
        cluster.access.password = Some(password);
    }
    cluster.settles(0..2);
    let writer = cluster.writer();
    cluster.list(0..3).start(2..3).settles(0..3);
    cluster[2].logs(&["Asking the leader"]);
    cluster.holds_all_of(writer, 0..3);
}

fn it_follows_a_manual_member_add(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.form(1);
    // From here on there is no quorum until the new voter starts.
    let added = cluster[0]
        .run(&["etcdctl", "member", "add", "m-1", "--peer-urls", cluster[1].peer_url(), "-w", "json"])
        .succeeds();
    let ids = cluster.list(0..2).start(1..2).settles(0..2);
    assert_eq!(added.json()["member"]["ID"], ids["m-1"]);
}

fn a_joiner_that_takes_a_raft_snapshot_is_restarted_out_of_its_stall(version: &str) {
    is_restarted_out_of_its_stall(version, true);
}

#[test]
fn a_small_joiner_whose_log_is_not_heard_is_restarted_out_of_its_stall() {
    is_restarted_out_of_its_stall(main_etcd(), false);
}

fn is_restarted_out_of_its_stall(version: &str, is_log_heard: bool) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.form(1);
    cluster.save_snapshot(0, "db-1");
    cluster.stop(0..1, SIGKILL).wipe(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(1);
    // The stall then lasts 65 s, so a restart is worth it however busy the machine is.
    cluster.list(0..2)[1].set("ETCD_ELECTION_TIMEOUT", "30000");
    if !is_log_heard {
        cluster[1].set("ETCD_LOG_LEVEL", "error");
    }
    cluster.start(1..2).settles(0..2);
    // From 3.6 on, the announcement sometimes comes after the snapshot, and there is no stall.
    if minor_of(version) < 6 {
        cluster[1].logs(&["Restarting etcd", "stalled-by-snapshot"]);
    }
    assert!(!cluster[1].log().contains("etcdserver: request timed out"), "etcd sat out its announcement");
}

#[test]
fn the_leaders_init_admits_a_joiner_that_cannot_reach_a_client_port() {
    let mut cluster = Cluster::plain(3);
    for member in &mut cluster.members {
        member.set("ETCD_LISTEN_CLIENT_URLS", "unix://local:0").set("ETCD_ADVERTISE_CLIENT_URLS", "unix://local:0");
    }
    all_vote_again_after_a_wipe(cluster);
}

#[test]
fn members_whose_certificates_serve_only_servers_manage_without_them() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Full);
    let peers = Authority::new(&cluster.path(""), "peers");
    for member in &mut cluster.members {
        peers.equip(member, "ETCD_PEER_");
        cluster.authority.issue_for(&format!("ETCD_{}", member.name), &[&member.address], &[ServerAuth]);
    }
    all_vote_again_after_a_wipe(cluster);
}

fn all_vote_again_after_a_wipe(mut cluster: Cluster) {
    let is_ready = |cluster: &Cluster, index: usize| cluster[index].becomes_ready();
    cluster.start(0..3);
    (0..3).for_each(|index| is_ready(&cluster, index));
    is_ready(cluster.stop(2..3, SIGKILL).wipe(2..3).start(2..3), 2);
    assert!((0..2).any(|index| cluster[index].log().contains("As leader, removing m-2")));
    let status = cluster[2].run(&["status", "--json"]).succeeds().json();
    assert_eq!(status["members"].as_array().unwrap().len(), 3, "{status}");
}

/// Raft drops a change of members that meets another, and etcd then never answers the call.
#[test]
fn a_change_of_members_that_gets_no_answer_is_sent_again() {
    let mut cluster = Cluster::plain(1);
    let (address, front) = (cluster[0].address.clone(), CLIENT_PORT + 10);
    let was_dropped = drop_one_call(cluster.listen(&address, front), (&address, CLIENT_PORT), cluster[1].peer_url());
    cluster[0].set("ETCD_ADVERTISE_CLIENT_URLS", format!("http://{address}:{front}")).start_bare();
    cluster.settles(0..1);
    cluster.list(0..2)[1].start().logs(&["The member will try to join"]);
    assert!(was_dropped.load(std::sync::atomic::Ordering::Relaxed));
    let log = cluster[1].log();
    assert!(!log.contains("does not list this member; no answer in time"), "it sat out the call: {log}");
}

#[test]
fn a_joiner_names_the_voter_that_it_awaits() {
    let mut cluster = Cluster::new(3, "3.5.16", Security::Plain);
    cluster.form(3);
    cluster.stop(2..3, SIGKILL).list(0..4)[3].start().logs(&["Waiting", "awaiting the voter m-2"]);
    cluster.start(2..3).settles(0..4);
}

#[test]
fn a_newer_etcd_admits_a_joiner_once_a_majority_of_the_grown_cluster_is_up() {
    let mut cluster = Cluster::plain(3);
    cluster.form(3);
    cluster.stop(2..3, SIGKILL).list(0..4)[3]
        .start()
        .logs(&["awaiting the voter m-2", "majority of the grown cluster"]);
    cluster.start(2..3).settles(0..4);
    cluster.stop(2..3, SIGKILL).list(0..5)[4].start().logs(&["is a voter"]);
}

#[test]
fn a_duplicate_never_evicts_the_member_that_it_copies() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form(3);
    let url = cluster[2].peer_url().to_owned();
    cluster[3].set("ETCD_NAME", "m-2").set("ETCD_INITIAL_ADVERTISE_PEER_URLS", url).start();
    cluster[3].logs(&["Waiting: something else answers on this member's peer URL"]);
    cluster[2].stop(SIGKILL);
    cluster[3].logs(&["Waiting", "may be a duplicate"]);
    assert_eq!(cluster.start(2..3).settles(0..3), ids);
}

crate::plain_and_secure!(a_promotion_that_etcd_does_not_store_is_warned_of);

fn a_promotion_that_etcd_does_not_store_is_warned_of(security: Security) {
    for (version, warns) in [("3.5.16", true), (main_etcd(), false)] {
        let mut cluster = Cluster::new(2, version, security);
        let writer = cluster.writer();
        cluster.form(2);
        cluster.holds_all_of(writer, 0..2);
        assert_eq!(cluster[0].log().contains("go through 3.5.26 or later"), warns, "{version}");
    }
}

#[test]
fn a_leader_that_hears_nothing_of_its_etcds_log_still_promotes() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_LOG_LEVEL", "error").form_until_ready(1);
    cluster.list(0..2).start(1..2).settles(0..2);
    cluster[0].logs(&["As leader, promoting the learner"]);
}

/// A restarted etcd answers on its peer port while it replays its log, and so shows each list that it ever had.
#[test]
fn a_wiped_voter_does_not_take_its_id_from_a_list_that_is_being_replayed() {
    let mut cluster = Cluster::plain(1);
    cluster.form_until_ready(1);
    let add = ["etcdctl", "member", "add", "m-1", "--learner", "--peer-urls", cluster[1].peer_url()];
    cluster[0].run(&["pause"]).succeeds();
    cluster[0].run(&add).succeeds();
    // The replay of these lies between the addition and the announcement.
    cluster.fill_with_small_keys(0, 100_000, 1);
    cluster[0].run(&["resume"]).succeeds();
    let old_id = cluster.list(0..2).start(1..2).settles(0..2)["m-1"];
    cluster.put(1, "key", "value");

    cluster.stop(0..2, SIGKILL).wipe(1..2).set("ETCD_DISASTER_RECOVERY", "yes").start(0..2);
    let throttle = Throttle::new(&cluster[0], 10);
    let has = |member: &Member, line| member.log().contains(line);
    until("one of them acts", || has(&cluster[0], r#"code="majority-lost""#) || has(&cluster[1], "will try to join"));
    drop(throttle);
    assert!(!has(&cluster[1], "as never started"), "it took its old id");
    assert_ne!(cluster.settles(0..2)["m-1"], old_id);
}
