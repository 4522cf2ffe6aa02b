//! Growing, shrinking and rolling, under a client that writes throughout.

use std::ops::Range;

use crate::support::*;

crate::plain_and_secure!(
    it_grows_shrinks_and_grows_again_on_the_old_volumes,
    two_of_five_wiped_together_come_back,
    a_rolling_restart_keeps_every_id,
    a_rolling_restart_with_prestop_loses_nothing,
    all_stopped_at_once_with_prestop_come_back,
    a_rolling_upgrade_from_3_4_keeps_the_data,
    retired_members_stay_out_until_a_later_list_names_them
);

/// As the chart's Job runs it: no name, volume or peer certificate, and a list of client URLs.
fn preupgrade(cluster: &Cluster, listed: Range<usize>) -> Ran {
    let list: Vec<_> =
        cluster.members[listed].iter().map(|member| format!("{}={}", member.name, member.client_url())).collect();
    let mut job = cluster[0].in_namespace(INIT);
    let is_a_members = |name: &&String| {
        name.contains("PEER") || name.contains("_URLS") || *name == "ETCD_NAME" || name.starts_with("ALLOW")
    };
    cluster[0].env.keys().filter(is_a_members).for_each(|name| _ = job.env_remove(name));
    Ran::of(job.env("ETCD_DATA_DIR", "/nonexistent").env("ETCD_INITIAL_CLUSTER", list.join(",")).arg("preupgrade"))
}

fn it_grows_shrinks_and_grows_again_on_the_old_volumes(security: Security) {
    let mut cluster = Cluster::new(1, main_etcd(), security);
    cluster.form(1);
    let writer = cluster.writer();
    let mut size = 1;
    for next in [3, 5, 3, 5, 3, 1] {
        preupgrade(&cluster, 0..next).succeeds();
        cluster.list(0..next);
        if next > size {
            cluster.start(size..next)
        } else {
            cluster.stop(next..size, SIGTERM)
        };
        cluster.settles(0..next);
        writer.makes_progress();
        size = next;
    }
    assert_eq!(cluster[4].set_aside().len(), 1);
    cluster.holds_all_of(writer, 0..1);
}

fn two_of_five_wiped_together_come_back(security: Security) {
    // 3.5.16 adds nobody until both dead entries are gone.
    for version in [main_etcd(), "3.5.16"] {
        let mut cluster = Cluster::new(5, version, security);
        cluster.form(5);
        let writer = cluster.writer();
        writer.makes_progress();
        cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2).settles(0..5);
        cluster.holds_all_of(writer, 0..5);
    }
}

/// Restarts each of three members in turn. Says whether every id stayed.
fn roll(cluster: &mut Cluster, before_stop: impl Fn(&mut Member)) -> bool {
    let ids = cluster.settles(0..3);
    let writer = cluster.writer();
    for index in (0..3).rev() {
        writer.makes_progress();
        before_stop(&mut cluster[index]);
        cluster[index].stop(SIGTERM);
        cluster.start(index..index + 1).settles(0..3);
    }
    cluster.holds_all_of(writer, 0..3);
    cluster.settles(0..3) == ids
}

fn a_rolling_restart_keeps_every_id(security: Security) {
    assert!(roll(Cluster::new(3, main_etcd(), security).start(0..3), |_| ()));
}

fn a_rolling_restart_with_prestop_loses_nothing(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let leave = |member: &mut Member| assert!(member.run(&["prestop"]).succeeds().err.contains("has left the cluster"));
    cluster.start(0..3);
    for _ in 0..2 {
        assert!(!roll(&mut cluster, leave));
    }
    until("only the newest copy is kept", || (0..3).all(|index| cluster[index].set_aside().len() == 1));
}

fn all_stopped_at_once_with_prestop_come_back(security: Security) {
    let mut cluster = Cluster::new(3, main_etcd(), security);
    cluster.form(3);
    let writer = cluster.writer();
    for signal in [SIGTERM, SIGKILL] {
        writer.makes_progress();
        std::thread::scope(|scope| {
            for member in &mut cluster.members[..3] {
                scope.spawn(move || {
                    member.run(&["prestop"]).succeeds();
                    member.stop(signal);
                });
            }
        });
        cluster.form(3);
    }
    cluster.holds_all_of(writer, 0..3);
}

/// etcd buffers its commit index until it has another entry to write. A voter that lost it would wait for the vote of the
/// member that was removed.
#[test]
fn the_last_voter_survives_a_kill_after_the_others_removal() {
    for runs_prestop in [true, false] {
        // A login would be that entry, and so would an election.
        let mut cluster = Cluster::plain(2);
        let ids = cluster.form_until_ready(2);
        let last = cluster.leader(2);
        cluster.remove_by_hand(last, ids[&cluster[1 - last].name]);
        if runs_prestop {
            cluster[last].run(&["prestop"]).succeeds();
        } else {
            cluster[last].logs(&["is now the only voter"]);
        }
        cluster.stop(0..2, SIGKILL).start(last..last + 1)[last].becomes_ready();
    }
}

fn a_rolling_upgrade_from_3_4_keeps_the_data(security: Security) {
    let mut cluster = Cluster::new(3, "3.4.23", security);
    assert!(roll(cluster.start(0..3), |member| _ = member.use_etcd(etcd_3(5))));
    let status = cluster[0].run(&["status", "--json"]).succeeds().json();
    assert!(status["members"].as_array().unwrap().iter().all(|member| member["version"] == etcd_3(5)), "{status}");
}

fn retired_members_stay_out_until_a_later_list_names_them(security: Security) {
    let mut cluster = Cluster::new(5, main_etcd(), security);
    cluster.form(5);
    let writer = cluster.writer();
    (3..5).for_each(|index| drop(cluster[index].logs(&["is a voter"])));
    preupgrade(&cluster, 0..3).succeeds();
    cluster[3].logs(&["Waiting: m-3 was retired"]);

    cluster[4].stop(SIGTERM);
    cluster[4].start().logs(&["Waiting: m-4 was retired"]);
    assert!(cluster[4].has_data());
    cluster[4].stop(SIGTERM);
    cluster[4].wipe().start();
    // By the reminder, the leader has looked at the roster several times.
    until("the reminder", || cluster[4].log().matches("Waiting: m-4 was retired").count() >= 2);
    cluster.settles(0..3);

    preupgrade(&cluster, 0..5).succeeds();
    cluster.settles(0..5);
    cluster.holds_all_of(writer, 0..5);
}

#[test]
fn neither_hook_costs_quorum() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.set("ETCD_INIT_PREUPGRADE_TIMEOUT", "3").form(3);
    cluster[1].stop(SIGKILL);
    assert!(cluster[2].run(&["prestop"]).succeeds().err.contains("Staying in the cluster: without m-2"));
    preupgrade(&cluster, 0..2).fails_saying(&["only 1 of the 2 voters"]);
    assert_eq!(cluster.start(1..2).settles(0..3), ids);

    // A member that is down can go, even by a member's own list of peer URLs.
    cluster[2].stop(SIGKILL);
    cluster.set("ETCD_INIT_PREUPGRADE_TIMEOUT", "60").list(0..1)[0].run(&["preupgrade"]).succeeds();
    assert!(cluster[0].run(&["prestop"]).succeeds().err.contains("is the last voter"));
    cluster.settles(0..1);
}

#[test]
fn prestop_names_the_member_that_is_leaving_and_waits_for_its_lock() {
    /// Every release uses this id.
    const LEAVING_LEASE: i64 = 0x6574_6364_696e_6974;
    const KEY: &str = "/etcd-init/locks/leaving";
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    let lock = async |mut etcd: etcd_client::Client| {
        etcd.lease_grant(600, Some(etcd_client::LeaseGrantOptions::new().with_id(LEAVING_LEASE))).await?;
        let on_lease = etcd_client::PutOptions::new().with_lease(LEAVING_LEASE);
        etcd.put(KEY, r#"{"name":"m-1","id":"1"}"#, Some(on_lease)).await
    };
    cluster.access.call(cluster[0].client_url(), lock).unwrap();
    let mut hook = cluster.host("hook", 100);
    hook.env = cluster[2].env.clone();
    hook.arguments = vec!["prestop".to_owned()];
    hook.start().logs(&["another member is leaving: m-1 holds the lock"]);
    cluster.access.call(cluster[0].client_url(), async |mut etcd| etcd.lease_revoke(LEAVING_LEASE).await).unwrap();
    assert_eq!(hook.exit_code(), 0, "{}", hook.log());
    assert_eq!((cluster.entries(0).len(), cluster.get(0, KEY)), (2, None));
}

#[test]
fn preupgrade_removes_nothing_on_an_empty_or_foreign_list() {
    let mut cluster = Cluster::plain(2);
    let ids = cluster.set("ETCD_INIT_PREUPGRADE_TIMEOUT", "1").form(2);
    preupgrade(&cluster, 0..0).succeeds();
    let foreign = format!("other={}", cluster[0].client_url());
    cluster[0].set("ETCD_INITIAL_CLUSTER", foreign).run(&["preupgrade"]).fails_saying(&["names none of the voters"]);
    assert_eq!(cluster.settles(0..2), ids);
}

crate::plain_and_secure!(preupgrade_passes_a_first_install_fails_on_silence_and_waits_for_its_network);

fn preupgrade_passes_a_first_install_fails_on_silence_and_waits_for_its_network(security: Security) {
    let mut cluster = Cluster::new(2, main_etcd(), security);
    let (host, address) = (format!("m-0.{DOMAIN}"), cluster[0].address.clone());
    let list = format!("m-0={}", cluster[0].client_url().replace(&address, &host));
    let job = cluster[4].set("ETCD_INITIAL_CLUSTER", list).set("ETCD_INIT_PREUPGRADE_TIMEOUT", "1");
    assert!(job.run(&["preupgrade"]).succeeds().err.contains("first install"));
    cluster.set_hosts(&[(&host, &address)]);
    cluster[4].run(&["preupgrade"]).fails_saying(&["connection refused"]);

    cluster.set_hosts(&[]);
    cluster.form(2);
    let writer = cluster.writer();
    cluster[4].unset("ETCD_INIT_PREUPGRADE_TIMEOUT").arguments = vec!["preupgrade".into()];
    cluster[4].start().logs(&["Waiting: m-0.set.test is not in DNS"]);
    cluster.set_hosts(&[(&host, &address)]);
    assert_eq!(cluster[4].exit_code(), 0);
    cluster.settles(0..1);
    cluster.holds_all_of(writer, 0..1);
}

#[test]
fn a_member_that_is_to_go_is_unready_while_it_still_serves() {
    let mut cluster = Cluster::new(3, main_etcd(), Security::Password);
    cluster.set("ETCD_INIT_DRAIN_TIME", "10m").form_until_ready(3);
    let mut job = cluster.host("job", 9);
    job.env = cluster.list(0..2)[0].env.clone();
    job.arguments.push("preupgrade".to_owned());
    job.start();
    until("it is unready", || cluster[2].run(&["health", "ready"]).err.contains("has retired this member"));
    cluster.put(2, "key", "value");
    assert_eq!(cluster.entries(0).len(), 3);
    cluster[1].becomes_ready();

    job.halt();
    cluster.list(0..3)[0].run(&["preupgrade"]).succeeds();
    cluster[2].becomes_ready();
    cluster.list(0..2).set("ETCD_INIT_DRAIN_TIME", "1s")[0].run(&["preupgrade"]).succeeds();
    cluster.settles(0..2);
}

#[test]
fn a_pause_until_restart_keeps_a_stop_hook_from_leaving_and_then_ends() {
    let mut cluster = Cluster::plain(3);
    let ids = cluster.form_until_ready(3);
    cluster[2].run(&["pause", "--until-restart"]).succeeds();
    cluster[2].run(&["prestop"]).succeeds();
    assert_eq!(cluster.stop(2..3, SIGTERM).start(2..3).settles(0..3), ids);
    assert_eq!(cluster[2].run(&["status", "--json"]).succeeds().json()["paused"], false);
}
