//! Writing a key's past back. The hazards are a key that outlives its lease, and a change to the init's own keys.

use super::{BOTH, Verdict, demand, sequences};
use crate::protocol::undo::{KeyState, Undo, undo};

pub fn search() -> Verdict {
    for facts in sequences(&BOTH, 5) {
        let [is_inits, has_lease, lease_exists, exists_now, is_same] = facts[..] else { unreachable!() };
        let key = if is_inits { "/etcd-init/lineage" } else { "/etcd-init-like" };
        let past = KeyState { key: key.into(), value: b"then".to_vec(), lease: has_lease.into(), mod_revision: 2 };
        let value = if is_same { past.value.clone() } else { b"now".to_vec() };
        let now = exists_now.then(|| KeyState { value, mod_revision: 3, ..past.clone() });
        let is_unchanged = exists_now && is_same;
        let is_wanted = !is_inits && (!has_lease || lease_exists) && !is_unchanged;
        let step = undo(&past, now.as_ref(), lease_exists);
        demand!(
            is_wanted == (step == Undo::Write { if_revision: if exists_now { 3 } else { 0 } }),
            "{step:?} for {facts:?}"
        );
    }
    Ok(())
}
