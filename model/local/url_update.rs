//! A voter that starts with another peer URL. The hazard is an update after which its peers dial someone else, or
//! nobody.
//!
//! The new URL is the member's own on some host, or another member's, as on a swapped volume. A URL that is mistyped
//! is left to `identity`: here each passes its proof, as loopback does for the member itself.

use super::{Verdict, demand, sequences};
use crate::protocol::own_entry::peer_url_update;
use crate::protocol::{Member, Pause};

/// A process, and how the member list names it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Listener {
    host: usize,
    port: usize,
    is_named_by_loopback: bool,
}

impl Listener {
    fn urls(self) -> Vec<String> {
        let host = if self.is_named_by_loopback { "localhost".to_owned() } else { format!("host{}", self.host) };
        vec![format!("http://{host}:{}", self.port)]
    }

    /// Whether a process on `host` that dials this one's URL reaches it.
    fn is_reached_from(self, host: usize) -> bool {
        !self.is_named_by_loopback || self.host == host
    }
}

fn listeners_on(port: usize) -> Vec<Listener> {
    let on_host = |host| super::BOTH.map(|is_named_by_loopback| Listener { host, port, is_named_by_loopback });
    (0..2).flat_map(on_host).collect()
}

fn all_reach_each_other(cluster: &[Listener]) -> bool {
    cluster.iter().all(|one| cluster.iter().all(|other| one.is_reached_from(other.host)))
}

pub fn search() -> Verdict {
    for size in 1..=3 {
        for mut cluster in sequences(&listeners_on(0), size) {
            for (at, listener) in cluster.iter_mut().enumerate() {
                listener.port = 2380 + at;
            }
            if all_reach_each_other(&cluster) {
                judge_moves(&cluster)?;
            }
        }
    }
    Ok(())
}

/// The member that moves is the first.
fn judge_moves(cluster: &[Listener]) -> Verdict {
    let others = &cluster[1..];
    for other in others {
        demand!(!is_updated(cluster, *other), "the first of {cluster:?} takes the URL of {other:?}");
    }
    // A cluster that lives on loopback stays on its one host.
    let is_on_loopback = others.iter().any(|other| other.is_named_by_loopback);
    for moved in listeners_on(2390).into_iter().filter(|moved| !is_on_loopback || moved.host == cluster[0].host) {
        if others.iter().any(|other| !moved.is_reached_from(other.host)) {
            demand!(!is_updated(cluster, moved), "the first of {cluster:?} moves out of reach, to {moved:?}");
        } else if !moved.is_named_by_loopback {
            demand!(is_updated(cluster, moved), "the first of {cluster:?} may not move to {moved:?}");
        }
    }
    Ok(())
}

fn is_updated(cluster: &[Listener], to: Listener) -> bool {
    let entry = |at: usize| Member { id: at as u64, peer_urls: cluster[at].urls(), ..Member::default() };
    let members: Vec<_> = (0..cluster.len()).map(entry).collect();
    matches!(peer_url_update(&members, 0, &to.urls(), &to.urls(), Pause::default()), Ok(Some(_)))
}
