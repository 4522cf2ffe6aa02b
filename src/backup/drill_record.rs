//! When a timeline last passed a drill. It is in the store, as a drill runs anywhere and the members export the metric.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Listing, Store, name};
use crate::util::clock;

#[derive(Serialize, Deserialize)]
struct DrillRecord {
    version: u32,
    /// Unix seconds.
    passed_at: i64,
}

impl Store {
    pub fn record_good_drill(&self, timeline: &str) -> Result<()> {
        self.write_small(
            &name::drill(timeline),
            &serde_json::to_vec(&DrillRecord { version: 1, passed_at: clock::now() })?,
        )
    }

    pub fn last_good_drill(&self, listing: &Listing) -> Result<Option<i64>> {
        for (timeline, _) in listing.ownership.line() {
            if let Some(bytes) = self.read_small(&name::drill(&timeline.id()))? {
                return Ok(serde_json::from_slice::<DrillRecord>(&bytes).ok().map(|record| record.passed_at));
            }
        }
        Ok(None)
    }
}
