//! This tree beside the last release. `scripts/test-release` builds that binary and runs these.

mod files;
mod mixed;
mod names;

use std::path::PathBuf;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Build {
    Released,
    Current,
}

impl Build {
    fn path(self) -> PathBuf {
        match self {
            Self::Current => init_under_test(),
            Self::Released => {
                let path = PathBuf::from(std::env::var_os("ETCD_INIT_RELEASED").unwrap_or_default());
                assert!(path.is_file(), "the released binary is missing; run scripts/test-release, which builds it");
                path
            }
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Released => Self::Current,
            Self::Current => Self::Released,
        }
    }

    /// Members that run keep their build until they start again.
    fn install_on_all(self, cluster: &mut Cluster) {
        for member in &mut cluster.members {
            member.init = self.path();
        }
    }

    /// With no member started yet.
    fn cluster(self, size: usize, security: Security) -> Cluster {
        let mut cluster = Cluster::new(size, main_etcd(), security);
        self.install_on_all(&mut cluster);
        cluster
    }

    /// Keeps a test from passing because both sides ran one build.
    #[track_caller]
    fn assert_runs_on(self, member: &Member) {
        let running = std::fs::read_link(format!("/proc/{}/exe", member.pid())).unwrap();
        assert_eq!(running, self.path().canonicalize().unwrap(), "{} should run the {self:?} build", member.name);
    }
}

/// Writes through that member alone, which has then applied each write that is acknowledged.
fn writer_through(cluster: &Cluster, index: usize) -> Writer {
    let writer = Writer::start(cluster.access.clone(), vec![cluster[index].client_url().to_owned()]);
    writer.makes_progress();
    writer
}
