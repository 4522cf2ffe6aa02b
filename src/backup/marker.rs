//! The file that says which cluster a store belongs to. It outlives every volume, so empty members
//! can tell a lost cluster from a first install even before its first snapshot.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, name};
use crate::protocol::History;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    version: u32,
    cluster_id: u64,
    generation: u32,
    revision: u64,
    ids: Vec<u64>,
}

impl Marker {
    pub fn history(&self) -> History {
        History { generation: self.generation, revision: self.revision, ids: self.ids.clone() }
    }
}

impl Store {
    /// A marker that cannot be parsed still shows that a cluster existed.
    pub fn marker(&self) -> Result<Option<Marker>> {
        Ok(self.read_small(name::MARKER)?.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_default()))
    }

    pub fn mark(&self, cluster_id: u64, history: &History) -> Result<()> {
        if self.marker()?.is_some_and(|marker| marker.cluster_id == cluster_id) {
            return Ok(());
        }
        let History { generation, revision, ids } = history.clone();
        self.write_small(
            name::MARKER,
            &serde_json::to_vec(&Marker { version: 1, cluster_id, generation, revision, ids })?,
        )
    }
}

#[cfg(test)]
mod tests {
    /// This format is released, so it must open for ever.
    #[test]
    fn format_1_opens() {
        let text = r#"{"version":1,"cluster_id":1,"generation":2,"revision":3,"ids":[1,4],"later":0}"#;
        let history = serde_json::from_str::<super::Marker>(text).unwrap().history();
        assert_eq!((history.generation, history.revision, history.ids), (2, 3, vec![1, 4]));
    }
}
