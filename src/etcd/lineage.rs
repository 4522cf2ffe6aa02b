//! The one key that a recovery writes: what the new cluster knows of those before it.

use serde::{Deserialize, Serialize};

use super::client::NO_TIMEOUT;
use super::{Db, EtcdClient, EtcdError};
use crate::protocol::History;

pub(super) const LINEAGE_KEY: &str = "/etcd-init/lineage";
/// Bounds a list that grows with every member of every earlier cluster.
const MAX_ANCESTORS: usize = 2048;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    pub version: u32,
    pub generation: u32,
    pub ancestors: Vec<u64>,
    /// The names in its source, whose Pods or Nodes may still be marked as voters.
    pub former_members: Vec<String>,
}

impl Lineage {
    pub fn after(past: &History, source: Option<&Db>) -> Self {
        let names = source.into_iter().flat_map(Db::members).map(|member| member.name);
        Self {
            version: 1,
            generation: past.generation.saturating_add(1),
            ancestors: past.ids.iter().copied().take(MAX_ANCESTORS).collect(),
            former_members: names.filter(|name| !name.is_empty()).collect(),
        }
    }
}

impl EtcdClient {
    pub async fn write_lineage(&self, lineage: &Lineage) -> Result<(), EtcdError> {
        let json = &serde_json::to_vec(lineage).expect("numbers and strings are valid JSON");
        self.call(NO_TIMEOUT, |mut etcd| async move { etcd.put(LINEAGE_KEY, json.clone(), None).await }).await.map(drop)
    }
}
