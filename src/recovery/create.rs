//! Prepares a one-member cluster, from nothing or from a copy.
//!
//! The WAL appears last. A start that is cut before that has served nobody, so the roster simply agrees again.

use anyhow::{Context as _, Result, ensure};
use tracing::{info, warn};

use super::{OpenSource, temporary};
use crate::config::{Options, Settings, member_list};
use crate::context::Context;
use crate::etcd::{Db, EtcdClient, Lineage, Restore};
use crate::protocol::upkeep::{Alarm, AlarmKind, keeps_corrupt_alarm};
use crate::protocol::{History, NewCluster, Source};
use crate::util::{clock, crypto};
use crate::volume::Volume;

/// The options of a cluster whose only member is this one.
pub fn founder_options(context: &Context) -> Options {
    let mut founder = context.settings.options.clone();
    founder.set("initial-cluster", member_list::join([(context.settings.name.as_str(), context.peer_urls())]));
    founder.set("initial-cluster-state", "new");
    // Ids derive from the token. With the same ids, a member of an earlier cluster would pass for one of this.
    let token = format!("{}-{}", founder.text("initial-cluster-token").unwrap_or_default(), crypto::random_id());
    founder.set("initial-cluster-token", token);
    founder.remove("force-new-cluster");
    founder
}

/// Puts the cluster's data on the volume, unless etcd can make it by itself. Returns the options to start etcd with.
pub async fn prepare(context: &Context, cluster: &NewCluster, source: Option<&OpenSource>) -> Result<Options> {
    let founder = founder_options(context);
    let password = context.settings.init.root_password.as_ref();
    if source.is_none() && password.is_none() && cluster.succeeds.is_none() {
        return Ok(founder);
    }
    let staging = context.volume.staging()?;
    let staged = &staging.volume.data_dir;
    if let Some(OpenSource { source, file, .. }) = source {
        let past = cluster.succeeds.as_ref().unwrap_or(&source.history);
        warn!("{}", describe_restore(&context.settings, source, past));
        if let Some(loss) = loss_of_v2_keys(&context.settings) {
            warn!("{loss}");
        }
        let revisions_behind = past.revision.saturating_sub(source.history.revision);
        let restore = Restore { db: file, revisions_behind, founder: &founder, into: staged };
        restore.run(context.binary()?, &context.children).await?;
    }

    let has_authentication = || staged.db().and_then(|db| db.has_authentication()).unwrap_or(false);
    let password_to_set = password.filter(|_| !has_authentication());
    let set_up = async |client: &EtcdClient| {
        if let Some(past) = &cluster.succeeds {
            let db = source.map(|source| Db::new(source.file.try_clone()?)).transpose()?;
            client.write_lineage(&Lineage::after(past, db.as_ref())).await?;
        }
        if let Some(password) = password_to_set {
            info!("Turning authentication on before any port opens");
            client.enable_authentication(password).await.context("cannot turn authentication on")?;
        }
        Ok(())
    };
    check(context, &founder, &staging.volume, source.and_then(|source| source.member_id), set_up).await?;
    // In the WAL alone, authentication would take effect only some time after the ports open.
    ensure!(
        password_to_set.is_none() || has_authentication(),
        "the temporary etcd stopped before it stored that authentication is on"
    );
    staging.publish()?;
    Ok(founder)
}

/// A restore starts from the db, and the v2 store is not in it.
pub fn loss_of_v2_keys(settings: &Settings) -> Option<String> {
    let options = &settings.options;
    let has_v2_store = options.is_on("enable-v2") && options.get("enable-v2v3").is_none();
    has_v2_store.then(|| format!("Keys of the v2 API ({}) are not restored, and are lost", options.origin("enable-v2")))
}

/// Which source won, and what it may lack.
fn describe_restore(settings: &Settings, source: &Source, past: &History) -> String {
    let revision = source.history.revision;
    let writes = if loss_of_v2_keys(settings).is_some() { "every v3 write" } else { "every write" };
    let missing = match source.log {
        Some(_) => format!("It has {writes} in that member's log. Writes that reached only other members are missing"),
        None => "Writes after that revision are missing".to_owned(),
    };
    let time = clock::rfc3339(source.written_at);
    let age = clock::age(source.written_at);
    let mut line = format!("Restoring {}: revision {revision}, from {time} ({age}). {missing}", source.label);
    if past.revision > revision && past.generation == source.history.generation {
        line += &format!("; revision {} is known to have existed", past.revision);
    }
    line
}

/// Shows that restored data opens and serves, does `set_up` on it, and leaves it with only the alarms that still hold.
/// `origin` is the member that the data came from.
pub async fn check(
    context: &Context,
    founder: &Options,
    data: &Volume,
    origin: Option<u64>,
    set_up: impl AsyncFnOnce(&EtcdClient) -> Result<()>,
) -> Result<()> {
    temporary::run(context, founder, data, async |client| {
        let status = client.status().await?;
        // The alarms name members that no longer exist, and would refuse the writes of `set_up`.
        for alarm in &status.alarms {
            client.disarm(*alarm).await?;
        }
        set_up(client).await?;

        let member_id = status.member_id;
        if AlarmKind::NoSpace.is_among(&status.alarms) {
            if make_it_fit(client, &context.settings, status.db_bytes).await? {
                info!("Cleared the NOSPACE alarm that came with the data, as it fits the quota");
            } else {
                warn!(
                    "Keeping the NOSPACE alarm that came with the data. Compact it, or raise ETCD_QUOTA_BACKEND_BYTES"
                );
                client.raise(Alarm { kind: AlarmKind::NoSpace, member_id }).await?;
            }
        }
        if keeps_corrupt_alarm(&status.alarms, origin) {
            warn!(
                "Keeping the CORRUPT alarm that came with the data, as it may be about this very copy. \
                 To take writes, check the data and run `etcd-init etcdctl alarm disarm`"
            );
            client.raise(Alarm { kind: AlarmKind::Corrupt, member_id }).await?;
        } else if AlarmKind::Corrupt.is_among(&status.alarms) {
            info!("Cleared the CORRUPT alarm that came with the data, as it was about another member");
        }
        Ok(())
    })
    .await
}

/// Says whether the db fits the quota, after a defragmentation if it needs one.
async fn make_it_fit(client: &EtcdClient, settings: &Settings, db_bytes: i64) -> Result<bool> {
    if !settings.fits_quota(db_bytes) {
        client.defragment().await?;
    }
    Ok(settings.fits_quota(client.status().await?.db_bytes))
}
