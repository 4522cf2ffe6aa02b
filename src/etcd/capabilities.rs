//! What each version of etcd can do. `config::table` has its options.

use crate::config::Version;

/// How a binary stands to the data that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionFit {
    Fits,
    /// etcd cannot read newer data.
    TooOld,
    /// etcd must pass through each minor version.
    TooNew,
}

/// `may_step_back` is `next-cluster-version-compatible`, with which etcd reads the next minor version's data.
pub fn version_fit(binary: Version, data: Version, may_step_back: bool) -> VersionFit {
    if binary.minor.saturating_add(may_step_back.into()) < data.minor {
        VersionFit::TooOld
    } else if binary.minor > data.minor.saturating_add(1) {
        VersionFit::TooNew
    } else {
        VersionFit::Fits
    }
}

/// A warning for versions that leave a promoted member as a learner in their db, which 3.6 then believes.
pub fn promotion_warning(version: &str) -> Option<String> {
    let is_affected =
        Version::parse(version).is_some_and(|version| version.minor == 5 && (1..20).contains(&version.patch));
    is_affected.then(|| {
        format!("etcd {version} does not fully store a promotion. Before moving to 3.6, go through 3.5.26 or later")
    })
}

/// Whether it was built with a Go that reads the CPU limit, and follows a resize. `GOMAXPROCS` would turn that off.
pub fn follows_cpu_limit(version: Version) -> bool {
    match version.minor {
        ..=4 => false,
        5 => version.patch >= 28,
        6 => version.patch >= 9,
        7.. => true,
    }
}

/// The tools that may restore a snapshot, the likelier first. etcdutl came with 3.5, and etcdctl lost the command in 3.6.
pub(super) fn restore_tools(version: Version) -> [&'static str; 2] {
    if version.minor < 5 { ["etcdctl", "etcdutl"] } else { ["etcdutl", "etcdctl"] }
}

/// Whether a member announces its name and client URLs by a request of the v2 API.
pub(super) fn announces_through_v2(version: Version) -> bool {
    version.minor < 6
}

/// The flag came in patch releases of 3.4 and 3.5, so the tool's own help is asked.
pub(super) fn can_bump_revision(restore_help: &str) -> bool {
    restore_help.contains("--bump-revision")
}
