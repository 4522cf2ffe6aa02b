//! What each version of etcd can do. `config::table` has its options.

use crate::config::Version;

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

/// Whether it replays a log that has any request of the v2 API. 3.6 takes only those that etcd itself made.
pub fn replays_v2_requests(version: Version) -> bool {
    version.minor < 6
}

/// Whether it starts from the last snapshot mark in its WAL, and takes the members from its db. Earlier versions start from
/// a raft snapshot's file, which has the members.
pub fn starts_from_marks(version: Version) -> bool {
    version.minor >= 7
}

pub fn stores_index_of_each_entry(version: Version) -> bool {
    version.minor >= 5
}

/// Whether a new password goes through raft as it was typed.
pub fn logs_passwords_in_clear(version: Version) -> bool {
    version.minor < 5
}

pub fn logs_alarms(version: Version) -> bool {
    version.minor < 6
}

/// The value of `ETCD_UNSUPPORTED_ARCH` without which etcd 3.4 ends at once on this machine. Later versions ignore it there.
pub(super) fn arch_to_allow(machine: &str) -> Option<&'static str> {
    (machine == "aarch64").then_some("arm64")
}

/// The flag came in patch releases of 3.4 and 3.5, so the tool's own help is asked.
pub(super) fn can_bump_revision(restore_help: &str) -> bool {
    restore_help.contains("--bump-revision")
}
