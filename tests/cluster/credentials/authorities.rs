//! Certificates and CAs that are changed under running members.

use super::*;
use crate::backups::{is_shipped, ship};

struct Rotation {
    cluster: Cluster,
    next: Authority,
    old_pem: String,
    new_pem: String,
}

impl Rotation {
    /// Each member has a CA file of its own, and the test's clients trust both CAs.
    fn of(size: usize) -> Self {
        let mut cluster = Cluster::new(size, main_etcd(), Security::Full);
        let next = Authority::new(&cluster.path(""), "next");
        let [old_pem, new_pem] = [&cluster.authority.path, &next.path].map(|path| fs::read_to_string(path).unwrap());
        replace(&cluster.path("both.pem"), format!("{old_pem}{new_pem}"));
        cluster.access.tls.as_mut().unwrap().0 = cluster.path("both.pem");
        let mut rotation = Self { cluster, next, old_pem, new_pem };
        (0..size).for_each(|index| rotation.trust(index, &rotation.old_pem.clone()));
        ship(&mut rotation.cluster, main_etcd(), Security::Full).with_http().form_until_ready(size);
        rotation
    }

    fn trust(&mut self, index: usize, pem: &str) {
        let file = self.cluster.path(&format!("ca-{index}.pem"));
        replace(&file, pem);
        self.cluster[index].set("ETCD_TRUSTED_CA_FILE", &file).set("ETCD_PEER_TRUSTED_CA_FILE", &file);
    }

    fn renew_certificates(&mut self, index: usize) {
        // Its settings name the same files already, and must keep their own CA file.
        let settings = self.cluster[index].env.clone();
        ["ETCD_", "ETCD_PEER_"].iter().for_each(|prefix| self.next.equip(&mut self.cluster[index], prefix));
        self.cluster[index].env = settings;
    }

    /// The members restart one after another, each once.
    #[track_caller]
    fn trust_on_all(&mut self, pem: &str) {
        let before: Vec<_> = self.cluster.members[..3].iter().map(|member| member.log().len()).collect();
        (0..3).for_each(|index| self.trust(index, pem));
        let away = |index: usize| {
            let log = self.cluster[index].log().split_off(before[index]);
            let mut lines = log.lines().skip_while(|line| !line.contains("ca-changed"));
            let (stopped, serves) = (lines.next()?, lines.find(|line| line.contains("is a voter of cluster"))?);
            Some([stopped, serves].map(|line| line.split(' ').next().unwrap().to_owned()))
        };
        let mut times =
            eventually("all restart", || (0..3).map(away).collect::<Option<Vec<_>>>().ok_or("not all have"));
        times.sort();
        assert!(times.concat().is_sorted(), "two were away at once: {times:?}");
    }
}

#[test]
fn a_ca_is_rotated_in_three_changes_of_the_files_and_a_wiped_member_rejoins() {
    let mut rotation = Rotation::of(3);
    let (writer, cluster_id) = (rotation.cluster.writer(), rotation.cluster.entries(0)[0].cluster_id);
    rotation.trust_on_all(&format!("{}{}", rotation.old_pem, rotation.new_pem));
    writer.makes_progress();

    let starts = starts_of(&rotation.cluster[0]);
    (0..3).for_each(|index| rotation.renew_certificates(index));
    rotation.next.issue("tester", &[]);
    rotation.cluster.stop(2..3, SIGKILL).wipe(2..3).start(2..3).settles(0..3);
    assert_eq!(starts_of(&rotation.cluster[0]), starts);

    rotation.cluster[2].becomes_ready();
    rotation.trust_on_all(&rotation.new_pem.clone());
    let mut cluster = rotation.cluster;
    cluster.stop(1..2, SIGTERM).start(1..2).settles(0..3);
    is_shipped(&cluster, cluster.put(0, "key", "value"));
    assert_eq!((cluster.entries(0)[0].cluster_id, is_pending(&cluster[0], "ca")), (cluster_id, false));
    cluster.holds_all_of(writer, 0..3);
}

#[test]
fn a_ca_that_is_replaced_in_one_step_ends_with_all_members_on_the_new_one() {
    let mut rotation = Rotation::of(3);
    let (writer, ids) = (rotation.cluster.writer(), rotation.cluster.settles(0..3));
    let swap = |rotation: &mut Rotation, index| {
        rotation.renew_certificates(index);
        rotation.trust(index, &rotation.new_pem.clone());
    };
    swap(&mut rotation, 0);
    until("it waits", || rotation.cluster[0].fetch("/status").1.contains("must first have the new certificates"));
    writer.makes_progress();

    (1..3).for_each(|index| swap(&mut rotation, index));
    rotation.next.issue("tester", &[]);
    assert_eq!(rotation.cluster.settles(0..3), ids);
    rotation.cluster.holds_all_of(writer, 0..3);
}

#[test]
fn a_restart_waits_for_a_voter_that_is_down_and_for_a_file_that_is_sound() {
    let mut rotation = Rotation::of(3);
    let starts = starts_of(&rotation.cluster[0]);
    rotation.trust(0, "not a certificate");
    until("it waits", || rotation.cluster[0].fetch("/status").1.contains("could not start on the files"));

    rotation.cluster.stop(2..3, SIGKILL);
    rotation.trust(0, &format!("{}{}", rotation.old_pem, rotation.new_pem));
    let cluster = &mut rotation.cluster;
    until("status says why", || cluster[0].run(&["status"]).out.contains("must first serve, for quorum's sake"));
    assert!(is_pending(&cluster[0], "ca") && starts_of(&cluster[0]) == starts);
    until("the others show it too", || {
        cluster[1].run(&["status", "--json"]).json()["members"][0]["awaits_restart"] == true
    });
    cluster.start(2..3)[0].logs(&["Restarting etcd", "ca-changed"]);
    cluster.settles(0..3);
}
