//! What a person is told when etcd's version holds a member back.

use std::fmt::{self, Display, Formatter};

use super::{OLDEST_BEFORE_3_7, UpgradeStep, Version};

/// A `reset` loses writes, so it is left to the manual, which says which.
pub(super) fn ways_back(data: Version, copy: Option<&str>) -> String {
    let copy = copy.map(|path| format!(". The copy from before the upgrade is {path}")).unwrap_or_default();
    format!("To go on, run etcd {} again. To go back, see the manual's \"Rollback\"{copy}", data.minor_version())
}

pub(super) fn step_between(data: Version) -> String {
    format!("Upgrade one minor version at a time: run etcd 3.{} on every member first", data.minor + 1)
}

impl Display for UpgradeStep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::StorePromotions => {
                f.write_str("the db has voters as learners: etcd 3.5.1 to 3.5.19 did not store their promotions")
            }
            Self::DropStaleMembers(ids) => {
                let ids: Vec<_> = ids.iter().map(|id| format!("{id:x}")).collect();
                write!(f, "the db has members that have since left or moved ({})", ids.join(", "))
            }
            Self::ReplaceMembers(members) => {
                let members: Vec<_> = members.iter().map(ToString::to_string).collect();
                write!(f, "the upgrade from 3.4 has wrongly marked {} as removed in the db", members.join(" and "))
            }
            Self::RemoveV2Data => f.write_str("this member has keys or requests of the v2 API"),
            Self::UpdatePatch(found) => write!(f, "this cluster has been running {found}"),
        }
    }
}

impl UpgradeStep {
    pub(super) fn instruction(&self) -> String {
        match self {
            // A member's record is rewritten only when that member starts, and only on peers that run the fix by then.
            Self::StorePromotions | Self::DropStaleMembers(_) => {
                "First run etcd 3.5.26 or a later 3.5 here, and then restart each other member on it".to_owned()
            }
            Self::ReplaceMembers(_) => {
                "Run etcd 3.5 here again, and give each of those a new id, as the manual's \"Upgrades\" shows"
                    .to_owned()
            }
            Self::RemoveV2Data => {
                "Run etcd 3.5 again, delete the v2 keys, and start each member once with ETCD_SNAPSHOT_COUNT=1"
                    .to_owned()
            }
            Self::UpdatePatch(_) => format!("First run etcd {OLDEST_BEFORE_3_7} or a later 3.6 on every member"),
        }
    }
}
