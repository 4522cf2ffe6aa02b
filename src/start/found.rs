//! Prepares a one-member cluster, from nothing or from a copy.
//!
//! The WAL appears last. A start that is cut before that has served nobody, so the roster simply
//! agrees again.

use anyhow::{Context, Result, ensure};
use tracing::{info, warn};

use super::offers::Held;
use super::{Launch, temporary};
use crate::cluster::{Alarm, AlarmKind, Api};
use crate::decide::{Founding, History, Source};
use crate::node::Node;
use crate::settings::{Options, roster};
use crate::volume::{Db, Lineage, Volume};
use crate::{clock, crypto, snapshot};

/// The options of a cluster whose only member is this one.
pub fn founder_options(node: &Node) -> Options {
    let mut founder = node.settings.options.clone();
    founder.set("initial-cluster", roster::join([(node.settings.name.as_str(), node.peer_urls())]));
    founder.set("initial-cluster-state", "new");
    // Ids derive from the token. With the same ids, a member of an earlier cluster would pass for one of this.
    let token = format!("{}-{}", founder.text("initial-cluster-token").unwrap_or_default(), crypto::random_id());
    founder.set("initial-cluster-token", token);
    founder.remove("force-new-cluster");
    founder
}

pub(super) async fn prepare(node: &Node, founding: &Founding, held: Option<&Held>) -> Result<Launch> {
    let (founder, password) = (founder_options(node), node.settings.own.root_password.as_ref());
    if held.is_none() && password.is_none() && founding.succeeds.is_none() {
        return Ok(Launch::found(founder, founding.joiners.clone()));
    }
    let staging = node.volume.staging()?;
    let staged = &staging.volume;
    if let Some(Held { source, file, .. }) = held {
        let past = founding.succeeds.as_ref().unwrap_or(&source.history);
        warn!("{}", account(source, past));
        let behind = past.revision.saturating_sub(source.history.revision);
        snapshot::restore(node.binary()?, &node.children, file, behind, &founder, staged).await?;
    }
    let is_secured = || Db::open(&staged.db_path()).and_then(|db| db.has_authentication()).unwrap_or(false);
    let password = password.filter(|_| !is_secured());
    let set_up = async |api: &Api| {
        if let Some(past) = &founding.succeeds {
            let source = held.map(|held| Db::new(held.file.try_clone()?)).transpose()?;
            api.record(&Lineage::after(past, source.as_ref())).await?;
        }
        if let Some(password) = password {
            info!("Turning authentication on before any port opens");
            api.enable_authentication(password).await.context("cannot turn authentication on")?;
        }
        Ok(())
    };
    check(node, &founder, staged, held.and_then(|held| held.member_id), set_up).await?;
    // In the WAL alone it would take effect only some time after the ports open.
    ensure!(
        password.is_none() || is_secured(),
        "the temporary etcd stopped before it stored that authentication is on"
    );
    staging.publish()?;
    Ok(Launch::found(founder, founding.joiners.clone()))
}

/// Which source won, and what it may lack.
fn account(source: &Source, past: &History) -> String {
    let (revision, at) = (source.history.revision, source.written_at);
    let missing = match source.log {
        Some(_) => "It has every write in that member's log. Writes that reached only other members are missing",
        None => "Writes after that revision are missing",
    };
    let known = match past.revision > revision && past.generation == source.history.generation {
        true => format!("; revision {} is known to have existed", past.revision),
        false => String::new(),
    };
    format!(
        "Restoring {}: revision {revision}, from {} ({}). {missing}{known}",
        source.label,
        clock::rfc3339(at),
        clock::age(at)
    )
}

/// Shows that restored data opens and serves, does `set_up` on it, and leaves it with only the
/// alarms that still hold. `origin` is the member that the data came from.
pub async fn check(
    node: &Node,
    founder: &Options,
    data: &Volume,
    origin: Option<u64>,
    set_up: impl AsyncFnOnce(&Api) -> Result<()>,
) -> Result<()> {
    temporary::run(node, founder, data, async |api| {
        let status = api.status().await?;
        let (alarms, member_id) = (Alarm::in_status(&status), status.header().map_or(0, |header| header.member_id()));
        // They name members that no longer exist, and would refuse the writes of `set_up`.
        for alarm in &alarms {
            api.disarm(*alarm).await?;
        }
        set_up(api).await?;
        let has = |kind| alarms.iter().any(|alarm| alarm.kind == kind);
        if has(AlarmKind::NoSpace) {
            if !node.settings.has_room(status.db_size()) {
                api.defragment().await?;
            }
            match node.settings.has_room(api.status().await?.db_size()) {
                true => info!("Cleared the NOSPACE alarm that came with the data, as it fits the quota"),
                false => {
                    warn!("Keeping the NOSPACE alarm that came with the data. Compact it, or raise ETCD_QUOTA_BACKEND_BYTES");
                    api.raise(Alarm { kind: AlarmKind::NoSpace, member_id }).await?;
                }
            }
        }
        let may_be_about_this = |alarm: &Alarm| {
            alarm.kind == AlarmKind::Corrupt && origin.is_none_or(|origin| [0, origin].contains(&alarm.member_id))
        };
        if alarms.iter().any(may_be_about_this) {
            warn!(
                "Keeping the CORRUPT alarm that came with the data, as it may be about this very copy. \
                 To take writes, check the data and run `etcd-init etcdctl alarm disarm`"
            );
            api.raise(Alarm { kind: AlarmKind::Corrupt, member_id }).await?;
        } else if has(AlarmKind::Corrupt) {
            info!("Cleared the CORRUPT alarm that came with the data, as it was about another member");
        }
        Ok(())
    })
    .await
}
