//! Changing the etcd that a cluster runs, as a change of image would.

use std::path::PathBuf;

use super::*;

/// Ready, and with its version stored on each member.
pub fn formed_on(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, version, security);
    cluster.form_until_ready(size);
    cluster.reaches_version(size, version);
    cluster
}

impl Cluster {
    /// Moves each of the first `size` members in turn, the last first, as a StatefulSet does.
    #[track_caller]
    pub fn roll_to(&mut self, size: usize, version: &str) -> &mut Self {
        for index in (0..size).rev() {
            self[index].stop(SIGTERM);
            self[index].use_etcd(version).start();
            self.settles(0..size);
            self[index].becomes_ready();
        }
        self
    }

    /// Moves them all at once, as Compose does.
    pub fn switch_to(&mut self, size: usize, version: &str) -> &mut Self {
        // One at a time: a leader waits 7 s for a successor that is stopping too.
        for member in &mut self.members[..size] {
            member.stop(SIGTERM);
            member.use_etcd(version);
        }
        self.start(0..size)
    }

    /// Three members of etcd 3.4, of which a person added two. No key has been written since.
    pub fn grown_by_hand_on_3_4() -> Self {
        let mut cluster = Self::new(1, "3.4.23", Security::Plain);
        cluster.set("ETCD_STRICT_RECONFIG_CHECK", "false").form_until_ready(1);
        cluster.put(0, "key", "before the others");
        for index in 1..3 {
            let Member { name, .. } = &cluster[index];
            cluster[0].run(&["etcdctl", "member", "add", name, "--peer-urls", cluster[index].peer_url()]).succeeds();
            cluster.list(0..index + 1).start(index..index + 1).settles(0..index + 1);
        }
        cluster.reaches_version(3, "3.4.23");
        cluster
    }

    /// Waits until each member has stored that the cluster is of that version's minor.
    #[track_caller]
    pub fn reaches_version(&mut self, size: usize, version: &str) -> &mut Self {
        let minor = minor_of(version);
        for member in &self.members[..size] {
            eventually(&format!("{} is of 3.{minor}", member.name), || {
                let db = etcd_init::Db::open(&member.db()).map_err(|error| error.to_string())?.version();
                let minors = [db.cluster, db.storage].map(|version| version.map(|version| version.minor));
                let wanted = [Some(minor), Some(minor).filter(|minor| *minor >= 6)];
                (minors == wanted).then_some(()).ok_or(format!("{db:?}"))
            });
        }
        self
    }
}

impl Member {
    pub fn copy_before_upgrade(&self, version: &str) -> PathBuf {
        self.data_dir().join(format!("etcd-init/before-upgrade/etcd-3.{}.db", minor_of(version)))
    }

    /// Sees it wait with that code and those words, live and not ready, before any etcd has started.
    #[track_caller]
    pub fn waits_before_etcd(&mut self, code: &str, words: &[&str]) {
        self.logs(&[&["Waiting", code], words].concat());
        self.run(&["health", "live"]).succeeds();
        self.run(&["health", "ready"]).fails_saying(words);
        assert!(!self.log().contains("Started etcd"));
        self.assert_running();
    }
}
