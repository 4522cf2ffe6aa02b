//! Warns where `ETCD_INITIAL_CLUSTER` and the cluster disagree.

use std::time::Duration;

use futures_util::future::join_all;
use tracing::warn;

use super::{Restart, TaskContext};
use crate::config::Settings;
use crate::protocol::list_check::{disagreement, is_outsider, unlisted_voters};
use crate::protocol::{Member, Reason};

const FIRST_DELAY: Duration = Duration::from_secs(2);
const MAX_DELAY: Duration = Duration::from_secs(60);

/// No peer is asked while the cluster has everyone that the list names.
pub async fn watch(shared: &TaskContext) -> Option<Restart> {
    let context = &shared.context;
    context.settings.others().next()?;
    shared.once_serving_as_voter().await;
    let mut delay = FIRST_DELAY;
    let mut last_warning = None;
    loop {
        tokio::time::sleep(delay).await;
        delay = (delay * 2).min(MAX_DELAY);
        let Ok(list) = shared.etcd.member_list().await else { continue };
        let outsiders = context.settings.others().filter(|listed| is_outsider(listed, &list.members));
        let outsiders = join_all(outsiders.map(|listed| context.peers.ask_alone(listed))).await;
        let Some(reason) = disagreement(list.cluster_id, &outsiders) else { continue };
        // A member that is silent at first may only be starting, and one that stays away does no harm for now.
        let is_due = matches!(reason, Reason::ListSpansClusters { .. })
            || (delay == MAX_DELAY && last_warning.as_ref() != Some(&reason));
        if is_due {
            warn!(code = reason.code(), "{reason}");
            last_warning = Some(reason);
        }
    }
}

/// Once wiped, a member asks only those that it can name.
pub fn warn_if_outgrown(settings: &Settings, before: &[Member], now: &[Member]) {
    if settings.init.cluster_domain.is_some() || settings.etcd_discovery_option().is_some() {
        return;
    }
    let unlisted = |members| unlisted_voters(&settings.name, &settings.members, members);
    let names = unlisted(now);
    if names.len() > unlisted(before).len() {
        let reason = Reason::ListLacksMembers { names, names_nobody: settings.others().next().is_none() };
        warn!(code = reason.code(), "{reason}");
    }
}
