//! What writing a key's past back into a running cluster does to that key.

const INIT_PREFIX: &[u8] = b"/etcd-init/";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyState {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// 0 for none.
    pub lease: i64,
    pub mod_revision: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    Unchanged,
    /// The write holds only while the key still has this revision, which is 0 for one that is missing.
    Write {
        if_revision: u64,
    },
    LeaseIsGone,
    InitsOwn,
}

/// Hazard: a lock or a registration comes back with no lease, and stays for ever. Or the cluster gets an earlier
/// lineage, or a retirement that was lifted.
/// Rule: a key whose lease is gone stays away, and so do the init's own.
/// Enough: each other key is written with the very lease that it had.
pub fn undo(past: &KeyState, now: Option<&KeyState>, lease_exists: bool) -> Undo {
    if now.is_some_and(|now| (&now.value, now.lease) == (&past.value, past.lease)) {
        Undo::Unchanged
    } else if rule!(the_inits_own_keys_are_not_written_back, past.key.starts_with(INIT_PREFIX), without: false) {
        Undo::InitsOwn
    } else if rule!(a_key_whose_lease_is_gone_is_not_written_back, past.lease != 0 && !lease_exists, without: false) {
        Undo::LeaseIsGone
    } else {
        Undo::Write { if_revision: now.map_or(0, |now| now.mod_revision) }
    }
}
