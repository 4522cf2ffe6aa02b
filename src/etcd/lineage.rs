//! The one key that a recovery writes: what the new cluster knows of those before it.

use serde::{Deserialize, Serialize};

use super::client::NO_TIMEOUT;
use super::{Db, EtcdClient, EtcdError, Feed};
use crate::protocol::History;
use crate::protocol::timeline::Seed;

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
    /// These three tell the copy that it was founded from. The revision is 0 for none. The first release wrote none of them.
    source_revision: Option<u64>,
    source_generation: u32,
    source_members: Vec<u64>,
}

impl Lineage {
    pub fn after(past: &History, source: Option<(&Db, &History)>) -> Self {
        let mut members: Vec<_> = source.into_iter().flat_map(|(db, _)| db.members()).collect();
        members.retain(|member| !member.name.starts_with(Feed::NAME_PREFIX));
        let source_members = source.filter(|_| !members.is_empty()).map(|(db, _)| db.member_ids()).unwrap_or_default();
        let names = members.into_iter().map(|member| member.name);
        Self {
            version: 1,
            generation: past.generation.saturating_add(1),
            ancestors: past.ids.iter().copied().take(MAX_ANCESTORS).collect(),
            former_members: names.filter(|name| !name.is_empty()).collect(),
            source_revision: Some(source.map_or(0, |(_, history)| history.revision)),
            source_generation: source.map_or(0, |(_, history)| history.generation),
            source_members,
        }
    }

    pub(super) fn seed(&self) -> Option<Seed> {
        Some(Seed {
            generation: self.source_generation,
            revision: self.source_revision?,
            member_ids: self.source_members.clone(),
        })
    }
}

impl EtcdClient {
    pub async fn write_lineage(&self, lineage: &Lineage) -> Result<(), EtcdError> {
        let json = &serde_json::to_vec(lineage).expect("numbers and strings are valid JSON");
        self.call(NO_TIMEOUT, |mut etcd| async move { etcd.put(LINEAGE_KEY, json.clone(), None).await }).await.map(drop)
    }
}
