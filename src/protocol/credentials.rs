//! When the root password of a running cluster is changed, and who is sent it.

use super::{LocalMemberList, Observation, Pause, admission, majority_of};

/// For a cluster that refuses this member's configured password.
#[derive(Clone, Copy, Debug)]
pub struct PasswordObservation {
    /// A person has asked for the change, on this member.
    pub is_asked: bool,
    pub rotates: bool,
    /// The last password that worked for this member was another one.
    pub has_changed_here: bool,
    /// This process still has that one, and it still works.
    pub can_log_in: bool,
    pub pause: Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PasswordStep {
    Leave,
    ChangeByLogin,
    /// Restart etcd with no public client port, and a certificate that makes the init root.
    ChangeInPrivate,
}

impl PasswordObservation {
    pub fn step(self) -> PasswordStep {
        // Hazard: a chart makes up a new password at each upgrade, and every client that has the old one is locked out.
        // Rule: only a setting or a command lets a file change the cluster. Enough: neither is on by default.
        let may_rotate = rule!(a_password_is_rotated_only_if_asked, self.rotates, without: true);
        // Hazard: a member that has yet to get the new file takes the cluster back to the old password.
        // Rule: a member rotates only to a password that is new to it.
        // Enough: every member's file ends with the same one, and the last to get it either logs in or sets it.
        let is_new = rule!(a_stale_password_file_undoes_no_rotation, self.has_changed_here, without: true);
        let step = if self.can_log_in { PasswordStep::ChangeByLogin } else { PasswordStep::ChangeInPrivate };
        self.pause.permit(step).ok().filter(|_| self.is_asked || (may_rotate && is_new)).unwrap_or(PasswordStep::Leave)
    }
}

/// Whether the cluster with that list may be this member's. Any other is sent no password.
pub fn may_be_own(seen: &Observation, list: &LocalMemberList) -> bool {
    let is_listed = |urls: &[String]| list.members.iter().any(|member| member.is_at(urls));
    let fits_data = seen.volume.contents.data().is_some_and(|data| {
        let shared = data.members.iter().filter(|member| is_listed(&member.peer_urls)).count();
        data.identity.is_some_and(|own| own.cluster_id == list.cluster_id) || shared >= majority_of(data.members.len())
    });
    fits_data || is_listed(&seen.me.peer_urls) || admission::fits_own_list(seen, list.cluster_id, &list.members)
}
