//! A store that two clusters share. The hazard is that one restores or prunes the other's snapshots, or ignores its
//! own.
//!
//! The store always has a snapshot from this cluster's present addresses. Until then the product cannot tell.

use super::{BOTH, Verdict, demand, sequences};
use crate::protocol::History;
use crate::protocol::retention::{ClusterHints, Provenance};

/// Who really saved a snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Saver {
    ThisCluster,
    ThisClusterBeforeItMoved,
    /// The cluster that this one was recovered from.
    Ancestor,
    Stranger,
    /// Another tool, which leaves no word of where the snapshot is from.
    Unknown,
}

const OWN_ID: u64 = 1;
const ANCESTORS_ID: u64 = 2;
const STRANGERS_ID: u64 = 3;

struct Sidecar {
    history: History,
    peer_urls: Vec<String>,
}

fn urls(host: &str) -> Vec<String> {
    vec![format!("http://{host}:2380")]
}

fn sidecar(saver: Saver) -> Option<Sidecar> {
    let from = |ids: &[u64], host| {
        Some(Sidecar { history: History { ids: ids.to_vec(), ..History::default() }, peer_urls: urls(host) })
    };
    match saver {
        Saver::ThisCluster => from(&[OWN_ID, ANCESTORS_ID], "here"),
        Saver::ThisClusterBeforeItMoved => from(&[OWN_ID, ANCESTORS_ID], "before"),
        Saver::Ancestor => from(&[ANCESTORS_ID], "before"),
        Saver::Stranger => from(&[STRANGERS_ID], "elsewhere"),
        Saver::Unknown => None,
    }
}

pub fn search() -> Verdict {
    let savers =
        [Saver::ThisCluster, Saver::ThisClusterBeforeItMoved, Saver::Ancestor, Saver::Stranger, Saver::Unknown];
    let stores = (1..=4).flat_map(|count| sequences(&savers, count));
    for store in stores.filter(|store| store.contains(&Saver::ThisCluster)) {
        let sidecars: Vec<_> = store.iter().copied().map(sidecar).collect();
        let snapshots: Vec<_> = sidecars.iter().map(|sidecar| sidecar.as_ref().map(provenance)).collect();
        let strangers: Vec<_> = store.iter().map(|saver| *saver == Saver::Stranger).collect();
        for is_wiped in BOTH {
            let hints = ClusterHints {
                ids: if is_wiped { Vec::new() } else { vec![OWN_ID] },
                peer_urls: urls("here"),
                timeline: None,
            };
            let foreign = hints.foreign_among(&snapshots);
            demand!(foreign == strangers, "of {store:?}, {hints:?} take these for foreign: {foreign:?}");
        }
    }
    Ok(())
}

fn provenance(sidecar: &Sidecar) -> Provenance<'_> {
    Provenance { name: "", timeline: None, history: &sidecar.history, peer_urls: &sidecar.peer_urls }
}
