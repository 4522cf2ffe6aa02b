//! Volumes that turn up at another address than their data names: moves, copies and mistyped URLs.

use std::ops::Range;
use std::path::Path;

use crate::support::*;

crate::plain_and_secure!(
    copies_leave_their_original_alone_and_become_a_cluster_by_a_reset,
    a_mistyped_peer_url_stops_the_roll_at_its_first_member
);
crate::on_each_version!(a_lone_copy_stays_one_while_its_original_is_down);

const OTHER_PORT: u16 = 12830;

fn with_other_port(url: &str) -> String {
    url.replace(&format!(":{PEER_PORT}"), &format!(":{OTHER_PORT}"))
}

/// Gives these members a new peer port, and lists three members as they then are.
fn move_to_other_port(cluster: &mut Cluster, indexes: Range<usize>) -> &mut Cluster {
    for member in &mut cluster.members[indexes] {
        let moved = with_other_port(member.peer_url());
        member.set("ETCD_LISTEN_PEER_URLS", &moved).set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &moved);
    }
    cluster.list(0..3)
}

/// A second set of members with the same names, certificates and passwords, on other ports and with copied volumes.
fn copy_of(original: &mut Cluster, version: &str, security: Security) -> Cluster {
    original.stop(0..3, SIGTERM);
    let mut copy = Cluster::new(3, version, security);
    copy.access = original.access.clone();
    for (from, to) in original.members.iter().zip(&mut copy.members).take(3) {
        let own_places = ["ETCD_DATA_DIR", "ETCD_CONF_FILE", "ETCD_SNAPSHOTS_DIR"];
        for (name, value) in from.env.iter().filter(|(name, _)| !own_places.contains(&name.as_str())) {
            to.set(name, with_other_port(value).replace(&format!(":{CLIENT_PORT}"), ":12829"));
        }
        copy_tree(&from.data_dir().join("."), &to.data_dir());
    }
    original.start(0..3).settles(0..3);
    copy
}

fn copies_leave_their_original_alone_and_become_a_cluster_by_a_reset(security: Security) {
    in_own_network(|| {
        let mut original = Cluster::new(3, main_etcd(), security);
        original.form_until_ready(3);
        original.put(0, "before", "the copy");
        let mut copy = copy_of(&mut original, main_etcd(), security);
        let (entries, writer) = (original.entries(0), original.writer());

        copy.start(0..3);
        for index in 0..3 {
            copy[index].logs(&["Waiting: this volume is a copy of", original[index].peer_url()]);
        }
        // An empty newcomer beside them must not hear of the original.
        let fourth = format!("{},m-3={}", copy[0].env["ETCD_INITIAL_CLUSTER"], copy[3].peer_url());
        if security == Security::Plain {
            copy[3].set("ETCD_INITIAL_CLUSTER", fourth).start().logs(&["Waiting: m-0 holds data"]);
            copy[3].stop(SIGTERM);
        }
        assert!((0..3).all(|index| !copy[index].log().contains("Started etcd")));

        copy[1].run(&["reset", "--yes"]).succeeds();
        copy.settles(0..3);
        assert_ne!(copy.entries(0)[0].cluster_id, entries[0].cluster_id);
        assert_eq!(copy.get(0, "before").as_deref(), Some("the copy"));
        copy.stop(0..3, SIGTERM);
        assert_eq!(original.entries(0), entries);
        original.holds_all_of(writer, 0..3);
    });
}

#[test]
fn with_recovery_on_copies_become_a_cluster_and_never_prune_their_originals_snapshots() {
    in_own_network(|| {
        let mut original = Cluster::plain(3);
        original.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").form_until_ready(3);
        original.put(0, "before", "the copy");
        let saved = original.save(0);
        let mut copy = copy_of(&mut original, main_etcd(), Security::Plain);
        let entries = original.entries(0);
        copy.set("ETCD_DISASTER_RECOVERY", "yes").set("ETCD_SNAPSHOTS_DIR", original.path("snapshots"));
        copy.form_until_ready(3);
        assert_eq!(copy.get(0, "before").as_deref(), Some("the copy"));
        assert_eq!(original.entries(0), entries);

        let older = copy.save(0);
        copy.put(0, "after", "the copy");
        copy.save(0);
        assert!(Path::new(&saved).exists() && !Path::new(&older).exists());
    });
}

fn a_lone_copy_stays_one_while_its_original_is_down(version: &str) {
    in_own_network(|| {
        let mut original = Cluster::new(3, version, Security::Plain);
        original.form_until_ready(3);
        let mut copy = copy_of(&mut original, version, Security::Plain);
        let entries = original.entries(0);
        let whole_list = original[0].env["ETCD_INITIAL_CLUSTER"].clone();
        let own_list = whole_list.replace(original[2].peer_url(), copy[2].peer_url());
        copy[2].set("ETCD_INITIAL_CLUSTER", own_list).start().logs(&["Waiting: this volume is a copy of"]);

        original.stop(2..3, SIGTERM);
        copy.stop(2..3, SIGKILL)[2].start().logs(&["Waiting: this volume is a copy of"]);
        assert_eq!(original.entries(0), entries);

        // A pause is how a person says that it is to start all the same.
        copy[2].run(&["pause"]).succeeds();
        copy[2].logs(&["Started etcd"]);
    });
}

fn a_mistyped_peer_url_stops_the_roll_at_its_first_member(security: Security) {
    in_own_network(|| {
        let mut cluster = Cluster::new(3, main_etcd(), security);
        cluster.form_until_ready(3);
        let (entries, writer) = (cluster.entries(0), cluster.writer());
        let right: Vec<_> = cluster.members.iter().map(|member| member.env.clone()).collect();
        // The roll goes on here, as under a tool that does not wait for readiness.
        for member in &mut cluster.members[..3] {
            member.stop(SIGTERM);
            for name in ["ETCD_INITIAL_ADVERTISE_PEER_URLS", "ETCD_INITIAL_CLUSTER"] {
                member.set(name, with_other_port(&member.env[name]));
            }
            member.start().logs(&["Waiting: this member's new peer URL does not lead to it", ":12830"]);
            member.run(&["health", "ready"]).fails_saying(&["peer URL"]);
        }
        writer.makes_progress();
        assert_eq!(cluster.entries(0), entries);

        for (member, settings) in cluster.members.iter_mut().zip(right).take(3) {
            member.stop(SIGTERM);
            member.env = settings;
            member.start().becomes_ready();
        }
        assert_eq!(cluster.entries(0), entries);
        cluster.holds_all_of(writer, 0..3);
    });
}

#[test]
fn a_mistyped_peer_url_is_neither_added_nor_promoted() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(1);
        cluster.form_until_ready(1);
        let mistyped = with_other_port(cluster[1].peer_url());
        cluster[1].set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &mistyped);
        cluster.list(0..2)[1].start().logs(&["WARN", "does not reach itself on", &mistyped]);
        assert_eq!(cluster.entries(0).len(), 1);

        cluster[0].run(&["etcdctl", "member", "add", "m-1", "--learner", "--peer-urls", &mistyped]).succeeds();
        cluster[1].logs(&["still a learner", "does not lead to it"]);
        assert!(cluster.entries(0)[1].learner);
    });
}

#[test]
fn a_mistyped_scheme_keeps_a_founding_waiting_until_it_is_mended() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(3);
        let right = cluster[1].env.clone();
        let (url, mistyped) = (cluster[1].peer_url().to_owned(), cluster[1].peer_url().replace("http:", "https:"));
        for name in ["ETCD_INITIAL_ADVERTISE_PEER_URLS", "ETCD_INITIAL_CLUSTER"] {
            cluster[1].set(name, right[name].replace(&url, &mistyped));
        }
        cluster.start(0..3)[0].logs(&["Waiting", "m-1 answers there, whose peer URL is", &mistyped]);
        assert!((0..3).all(|index| !cluster[index].has_data()));

        cluster.stop(1..2, SIGTERM)[1].env = right;
        cluster.start(1..2).settles(0..3);
    });
}

#[test]
fn a_learner_that_restarts_at_another_address_joins_again() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(1);
        cluster.form_until_ready(1);
        // Only so that it is still a learner when it stops.
        cluster.stop(0..1, SIGTERM).set("ETCD_INIT_STANDBY_LEARNERS", "m-1").form_until_ready(1);
        cluster.list(0..2)[1].start().logs(&["still a learner"]);
        cluster.stop(0..2, SIGTERM).set("ETCD_INIT_STANDBY_LEARNERS", "");

        move_to_other_port(&mut cluster, 1..2).list(0..2).form_until_ready(2);
        assert_eq!(cluster.entries(0)[1].peer_urls, [cluster[1].peer_url()]);
    });
}

#[test]
fn a_peer_url_that_leads_to_another_member_is_not_taken() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(3);
        cluster.form_until_ready(3);
        let entries = cluster.entries(0);
        cluster.set_hosts(&[("new.test", &cluster[0].address)]);
        let renamed = format!("http://new.test:{PEER_PORT}");
        cluster.stop(2..3, SIGTERM)[2].set("ETCD_INITIAL_ADVERTISE_PEER_URLS", &renamed);
        cluster.list(0..3)[2].start().logs(&["does not lead to it", "another etcd answers there"]);
        assert_eq!(cluster.entries(0), entries);

        cluster.set_hosts(&[("new.test", &cluster[2].address)]);
        cluster[2].becomes_ready();
        assert_eq!(cluster.entries(2)[2].peer_urls, [renamed]);
    });
}

/// Three members that hold acknowledged writes, killed, and started again at new addresses.
fn moved_as_a_whole(recovery: &str) -> (Cluster, Writer) {
    let mut cluster = Cluster::plain(3);
    cluster.set("ETCD_DISASTER_RECOVERY", recovery).form_until_ready(3);
    let writer = cluster.writer();
    writer.makes_progress();
    // The first to start again is the one that lacks writes.
    cluster.stop(0..1, SIGKILL);
    writer.makes_progress();
    move_to_other_port(cluster.stop(1..3, SIGKILL), 0..3).start(0..2);
    cluster[0].logs(&["Waiting", "its cluster is not heard from the new address", "no answer from m-2"]);
    cluster.start(2..3);
    (cluster, writer)
}

#[test]
fn with_recovery_on_a_cluster_that_moved_comes_back_with_every_write() {
    in_own_network(|| {
        let (mut cluster, writer) = moved_as_a_whole("yes");
        cluster.settles(0..3);
        cluster.holds_all_of(writer, 0..3);
    });
}

#[test]
fn with_recovery_off_a_plain_reset_brings_back_a_cluster_that_moved() {
    in_own_network(|| {
        let (mut cluster, writer) = moved_as_a_whole("no");
        cluster[0].logs(&["Waiting: every member has its data, and a new peer URL", "run `etcd-init reset`"]);
        assert!((0..3).all(|index| !cluster[index].log().contains("--without")));
        let shown = cluster[0].run(&["reset", "--yes"]).succeeds().out;
        assert!(!shown.contains("--without"), "{shown}");
        cluster.settles(0..3);
        cluster.holds_all_of(writer, 0..3);
    });
}

#[test]
fn a_cluster_that_moved_by_mistake_starts_again_where_it_was() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(3);
        let ids = cluster.form_until_ready(3);
        let right: Vec<_> = cluster.members.iter().map(|member| member.env.clone()).collect();
        move_to_other_port(cluster.stop(0..3, SIGTERM), 0..3).start(0..3);
        cluster[0].logs(&["Waiting: every member has its data, and a new peer URL"]);
        cluster.stop(0..3, SIGTERM).members.iter_mut().zip(right).for_each(|(member, settings)| member.env = settings);
        assert_eq!(cluster.form_until_ready(3), ids);
    });
}

/// This version never stores a changed URL in its db.
#[test]
fn members_that_moved_one_by_one_are_not_taken_for_a_moved_cluster() {
    in_own_network(|| {
        let mut cluster = Cluster::new(3, "3.5.16", Security::Plain);
        let ids = cluster.set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(3);
        for index in 0..3 {
            cluster[index].stop(SIGTERM);
            move_to_other_port(&mut cluster, index..index + 1)[index].start().becomes_ready();
        }
        assert_eq!(cluster.stop(0..3, SIGTERM).form_until_ready(3), ids);
    });
}
