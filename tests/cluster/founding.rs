//! Members that all start with no data.

use crate::support::*;

crate::on_each_version!(three_started_one_by_one_form_one_cluster);

fn three_started_one_by_one_form_one_cluster(version: &str) {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        form_in_order(version, order);
    }
}

#[test]
fn the_other_orders_form_one_cluster_too() {
    for order in [[0, 2, 1], [1, 2, 0], [2, 0, 1]] {
        form_in_order(main_etcd(), order);
    }
}

fn form_in_order(version: &str, [first, second, last]: [usize; 3]) {
    let mut cluster = Cluster::new(3, version, Security::Plain);
    let missing = cluster[last].name.clone();
    cluster[first].start().logs(&["Waiting: no answer from", &missing]);
    cluster[second].start();
    for index in [first, second] {
        cluster[index].logs(&["Waiting: no answer from", &missing]);
        assert!(!cluster[index].has_data());
    }
    cluster[last].start();
    cluster.settles(0..3);
    cluster.put(0, "key", "value");
    assert_eq!(cluster.get(2, "key").as_deref(), Some("value"));
}

#[test]
fn a_wait_starts_short_and_is_advised_on_only_after_minutes_and_still_ends_in_a_cluster() {
    let mut cluster = Cluster::plain(3);
    let first = cluster.start(0..2)[0].logs(&["Waiting: no answer from m-2"]);
    assert!(first.contains("INFO") && !first.contains("podManagementPolicy"), "{first}");
    let warnings = || cluster[0].log().lines().filter(|line| line.contains("WARN") && line.contains("m-2")).count();
    until("the reminder", || warnings() >= 3);
    assert!(!cluster[0].log().contains("reset"));
    cluster[0].logs(&["WARN", "If a member is gone for good, run `etcd-init reset`"]);
    let shown = cluster[0].run(&["reset", "--yes"]).succeeds().out;
    assert!(shown.contains("It first waits for m-2") && shown.contains("--without m-2"), "{shown}");
    assert!(!cluster[0].has_data() && !cluster[1].has_data());
    cluster.start(2..3).settles(0..3);
}

#[test]
fn a_member_started_alone_names_parallel_start_and_stays_live() {
    let mut cluster = Cluster::plain(3);
    let member = cluster[0].start();
    member.logs(&["Waiting", "m-1", "m-2", "podManagementPolicy: Parallel", "publishNotReadyAddresses"]);

    assert_eq!(http(member.client_url(), "GET /livez", "").unwrap().0, 200);
    assert_eq!(http(member.client_url(), "GET /health", "").unwrap().0, 503);
    for route in ["GET /members", "GET /version", "POST /raft", "GET /raft/stream/message/1"] {
        assert_eq!(http(member.peer_url(), route, "").unwrap(), (503, String::new()), "{route}");
    }
    member.run(&["health", "live"]).succeeds();
    member.run(&["health", "ready"]).fails_saying(&["not ready"]);
    assert_eq!(member.run(&["plan", "--json"]).json()["mode"], "wait");
}

#[test]
fn the_override_founds_without_the_missing_member_which_can_join_later() {
    let mut cluster = Cluster::plain(3);
    cluster.start(0..2)[1].logs(&["Waiting: no answer from m-2"]);
    cluster[1].run(&["reset", "--without", "m-2"]).fails_saying(&["--yes"]);
    cluster[1].run(&["reset", "--without", "m-7", "--yes"]).fails_saying(&["not in the roster"]);
    cluster[1].run(&["reset", "--without", "m-2", "--yes"]).succeeds();
    cluster.settles(0..2);
    cluster[2].run(&["reset", "--without", "m-0", "m-1", "--yes"]).fails_saying(&["has quorum"]);
    cluster.start(2..3).settles(0..3);
    assert!(!cluster[1].data_dir().join("etcd-init/reset.json").exists(), "the waiver is used up");
}

#[test]
fn the_founder_ends_with_the_users_settings() {
    let mut cluster = Cluster::plain(3);
    cluster.form(3);
    let config = std::fs::read_to_string(cluster[0].home.join("etcd.yaml")).unwrap();
    assert!(!config.contains("strict-reconfig-check") && !config.contains("unix://"), "{config}");
    (0..3).for_each(|index| cluster[index].becomes_ready());
}

#[test]
fn a_founder_that_is_killed_while_it_forms_finishes_at_its_next_start() {
    for line in ["Creating the cluster", "Started etcd", "adding m-1", "promoting the learner", "Restarting etcd"] {
        let mut cluster = Cluster::plain(3);
        cluster.start(0..3)[0].logs(&[line]);
        cluster[0].stop(SIGKILL);
        cluster[0].start();
        cluster.settles(0..3);
    }
}

#[test]
fn nobody_is_ready_until_all_vote_or_a_joiner_is_given_up_on() {
    let mut cluster = Cluster::plain(3);
    cluster[2].wrap_etcd("exec sleep 600");
    cluster.start(0..3)[1].logs(&["is a voter"]);
    (0..2).for_each(|index| drop(cluster[index].run(&["health", "ready"]).fails_saying(&["being created"])));
    cluster[0].logs(&["a member has not joined"]);
    cluster.put(0, "key", "value");
    (0..2).for_each(|index| cluster[index].becomes_ready());
}

#[test]
fn a_joiner_that_restarted_before_it_joined_is_not_ready_either() {
    let mut cluster = Cluster::plain(3);
    (1..3).for_each(|index| _ = cluster[index].wrap_etcd("exec sleep 600"));
    cluster.start(0..3)[1].logs(&["Started etcd"]);
    cluster.stop(1..2, SIGKILL)[1].use_etcd(main_etcd()).start().logs(&["is a voter"]);
    cluster[1].run(&["health", "ready"]).fails_saying(&["being created"]);
    cluster.stop(2..3, SIGKILL)[2].use_etcd(main_etcd()).start();
    (0..3).for_each(|index| cluster[index].becomes_ready());
}

#[test]
fn founding_again_gives_new_ids() {
    let mut cluster = Cluster::plain(1);
    let before = cluster.form(1);
    assert_ne!(cluster.stop(0..1, SIGTERM).wipe(0..1).form(1), before);
}

#[test]
fn empty_volumes_that_are_declared_existing_wait_for_a_reset() {
    let mut cluster = Cluster::plain(2);
    cluster[1].set("ETCD_INITIAL_CLUSTER_STATE", "existing");
    cluster.start(0..2)[0].logs(&[
        "may have existed before: on m-1, ETCD_INITIAL_CLUSTER_STATE is existing",
        "set ETCD_DISASTER_RECOVERY=yes",
    ]);
    cluster[0].run(&["reset", "--empty", "--yes"]).succeeds();
    cluster.settles(0..2);
}

#[test]
fn plan_names_each_mode_and_changes_nothing() {
    let mut cluster = Cluster::plain(1);
    let plan_of = |member: &Member| {
        let before = listing(&member.home);
        let plan = member.run(&["plan", "--json"]).succeeds().json();
        assert!(member.is_started() || listing(&member.home) == before);
        assert!(plan["reason"].as_str().is_some_and(|reason| !reason.is_empty()));
        plan["mode"].as_str().unwrap().to_owned()
    };
    assert_eq!(plan_of(&cluster[0]), "new");
    cluster.form(1);
    assert_eq!(plan_of(&cluster[0]), "join-by-self");
    cluster.list(0..2);
    assert_eq!(plan_of(&cluster[1]), "existing");
    assert_eq!(cluster.entries(0).len(), 1);
    cluster.save_snapshot(0, "db-1");
    cluster.stop(0..1, SIGTERM);
    assert_eq!(plan_of(&cluster[0]), "join-by-self");
    assert_eq!(plan_of(&cluster[1]), "wait");
    cluster.wipe(0..1).list(0..1).set("ETCD_DISASTER_RECOVERY", "yes");
    assert_eq!(plan_of(&cluster[0]), "disaster-recovery");
}

#[test]
fn the_lines_that_people_grep_for_stay_and_can_be_json() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.stop(0..1, SIGTERM).set("ETCD_INIT_LOG_FORMAT", "json").form(1);
    for words in [
        "Validating settings in ETCD_* env vars",
        "You set the environment variable ALLOW_NONE_AUTHENTICATION=yes",
        "Detected data from previous deployments",
        "The member will try to join the cluster",
        "Generating etcd config file using env variables",
    ] {
        let line: serde_json::Value = serde_json::from_str(&cluster[0].logs(&[words])).unwrap();
        assert!(line["message"].as_str().unwrap().contains(words));
    }
    cluster[0].logs(&[r#""mode":"join-by-self""#, "has the WAL of member"]);
}
