//! Prepares a new cluster's first data, from nothing or from a copy.
//!
//! The WAL appears last. A start that is cut before that has served nobody, so the roster simply agrees again.

use std::fs::File;
use std::io;

use anyhow::{Result, ensure};
use ring::digest::{SHA256, digest};
use tracing::{info, warn};

use super::accounts::{FoundAccounts, WantedAccounts};
use super::{OpenSource, temporary};
use crate::config::{Options, Settings, member_list};
use crate::context::Context;
use crate::etcd::{Db, EtcdClient, FirstEntries, Lineage, Restore, RestoreTool};
use crate::protocol::side_by_side::JointRestore;
use crate::protocol::upkeep::{Alarm, AlarmKind, keeps_corrupt_alarm};
use crate::protocol::{History, NewCluster, Source};
use crate::util::blocking::off_thread;
use crate::util::progress::Work;
use crate::util::{clock, crypto};
use crate::volume::{Staging, Volume};

/// The options of a cluster whose only member is this one.
pub fn founder_options(context: &Context) -> Options {
    let list = member_list::join([(context.settings.name.as_str(), context.peer_urls())]);
    new_cluster_options(context, list, &crypto::random_id())
}

fn joint_options(context: &Context, restore: &JointRestore) -> Options {
    let list = member_list::join(restore.members.iter().map(|one| (one.name.as_str(), one.peer_urls.clone())));
    new_cluster_options(context, list, &hex::encode(&digest(&SHA256, restore.terms.as_bytes()).as_ref()[..16]))
}

fn new_cluster_options(context: &Context, list: String, unique: &str) -> Options {
    let mut options = context.settings.options.clone();
    options.set("initial-cluster", list);
    options.set("initial-cluster-state", "new");
    // Ids derive from the token. With the same ids, a member of an earlier cluster would pass for one of this.
    let token = format!("{}-{unique}", options.text("initial-cluster-token").unwrap_or_default());
    options.set("initial-cluster-token", token);
    options.remove("force-new-cluster");
    options
}

/// Whether a cluster from this db needs more than its first entries: a look at its alarms, or other accounts.
pub(super) fn needs_temporary_etcd(db: &Db, accounts: &WantedAccounts) -> io::Result<bool> {
    Ok(!db.alarms()?.is_empty() || !accounts.are_in(db)?)
}

/// Puts the cluster's data on the volume, unless etcd can make it by itself. Returns the options to start etcd with.
/// `tool` saves finding it again.
pub async fn prepare(
    context: &Context,
    cluster: &NewCluster,
    source: Option<&OpenSource>,
    tool: Option<&RestoreTool>,
) -> Result<Options> {
    let side_by_side = cluster.side_by_side.as_ref();
    let options = side_by_side.map_or_else(|| founder_options(context), |restore| joint_options(context, restore));
    let accounts = WantedAccounts::now(context).await;
    if source.is_none() && accounts.is_nothing() && cluster.succeeds.is_none() {
        return Ok(options);
    }
    let staging = context.on_volume(Volume::staging).await?;
    let Some(source) = source else {
        let lineage = cluster.succeeds.as_ref().map(|past| Lineage::after(past, None));
        set_up_in_private(context, &options, &staging.volume, lineage, &accounts, None).await?;
        return off_thread(|| staging.publish()).await.map(|()| options);
    };

    let tool = match tool {
        Some(tool) => tool.clone(),
        None => RestoreTool::find(context.binary()?, &context.children).await?,
    };
    // Until a leader raises it, restored data has the version of its source, which may be several behind.
    context.remember_binary(tool.version).await?;
    let (past, history, wanted) = (cluster.succeeds.clone(), source.source.history.clone(), accounts.clone());
    let read = move |file: &File| {
        let db = Db::new(file.try_clone()?)?;
        let lineage = past.map(|past| Lineage::after(&past, Some((&db, &history))));
        Ok((file.metadata()?.len(), lineage, needs_temporary_etcd(&db, &wanted)?))
    };
    let (bytes, lineage, needs_set_up) = source.read(read).await?;
    let restored = restore(context, cluster, source, &tool, &options, &staging);
    staging.while_db_is_copied(format!("Restoring {}", source.source.label), bytes, restored).await?;
    if needs_set_up {
        ensure!(side_by_side.is_none(), "this db cannot be restored side by side");
        set_up_in_private(context, &options, &staging.volume, lineage, &accounts, source.member_id).await?;
    } else {
        let entries = FirstEntries { lineage, marks_members: side_by_side.is_some(), version: tool.version };
        let staged = staging.volume.data_dir.clone();
        off_thread(move || entries.append_to(&staged)).await?;
    }
    off_thread(|| staging.publish()).await.map(|()| options)
}

async fn restore(
    context: &Context,
    cluster: &NewCluster,
    OpenSource { source, file, .. }: &OpenSource,
    tool: &RestoreTool,
    options: &Options,
    staging: &Staging,
) -> Result<()> {
    let past = cluster.succeeds.as_ref().unwrap_or(&source.history);
    warn!("{}", describe_restore(&context.settings, source, past));
    if cluster.succeeds.is_some() {
        context.status.recovered_at.set(Some(clock::now()));
    }
    if let Some(loss) = loss_of_v2_keys(&context.settings) {
        warn!("{loss}");
    }
    let revisions_behind = past.revision.saturating_sub(source.history.revision);
    let restore = Restore {
        db: file,
        revisions_behind: Some(revisions_behind),
        founder: options,
        into: &staging.volume.data_dir,
    };
    restore.run_with(tool, &context.children).await
}

/// Writes the lineage, and sees to the alarms and the accounts, all on a temporary etcd.
async fn set_up_in_private(
    context: &Context,
    founder: &Options,
    staged: &Volume,
    lineage: Option<Lineage>,
    accounts: &WantedAccounts,
    origin: Option<u64>,
) -> Result<()> {
    let found = FoundAccounts::on(staged).await?;
    let set_up = async |client: &EtcdClient| {
        if let Some(lineage) = &lineage {
            client.write_lineage(lineage).await?;
        }
        accounts.set_up(client, found).await
    };
    check(context, founder, staged, origin, set_up).await?;
    accounts.check_stored(staged).await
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
        Some(_) => format!("It has {writes} in that log. Writes that had not reached it are missing"),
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
    let _shown = Work::begin("Loading the new data in a temporary etcd", None);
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
