//! The leader keeps the cluster's users and roles as the file declares them.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::{Restart, TaskContext};
use crate::config::users::Declaration;
use crate::etcd::{Reached, StoredAccounts};
use crate::protocol::users::is_current;
use crate::util::blocking::off_thread;
use crate::util::clock;
use crate::util::log_throttle::LogThrottle;
use crate::util::task::StopSignal;

/// How soon a change by hand to what is declared is undone.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// etcd's db lags behind it by this at most, unless it was told otherwise.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// A file and a db that were found to agree, which saves running bcrypt again.
type Agreed = Option<(Declaration, StoredAccounts)>;

pub async fn keep(shared: &TaskContext, stop: &StopSignal) -> Option<Restart> {
    shared.context.settings.init.users_file.as_ref()?;
    let own_id = shared.once_it_may_use_the_store().await.member_id;
    let status = &shared.context.status.credentials;
    let (mut files, mut events) = (status.users.subscribe(), shared.etcd.events.clone());
    let (mut agreed, mut log) = (None, LogThrottle::default());
    loop {
        let file = files.borrow_and_update().clone().filter(|_| status.users_file_problem.borrow().is_none());
        let mut problem = None;
        if let Some((declared, seen_at)) = file {
            let applied = apply(shared, stop, own_id, declared, seen_at, &mut agreed).await;
            problem = applied.err().map(|error| format!("ETCD_INIT_USERS_FILE is not applied yet: {error:#}"));
        }
        // One failure is most often a change of leader.
        if status.users_problem.replace(problem.clone()).is_some() {
            problem.iter().for_each(|problem| log.warn(problem));
        }
        tokio::select! {
            _ = events.wait(if problem.is_some() { RETRY_INTERVAL } else { CHECK_INTERVAL }) => {}
            _ = files.changed() => {}
        }
    }
}

async fn apply(
    shared: &TaskContext,
    stop: &StopSignal,
    own_id: u64,
    declared: Declaration,
    seen_at: i64,
    agreed: &mut Agreed,
) -> Result<()> {
    let client = match shared.etcd.status(own_id).await {
        Ok(Reached { client, status }) if status.is_leader() => client,
        _ => return Ok(()),
    };
    let record = client.declared_record().await?;
    tokio::time::sleep(COMMIT_INTERVAL).await;
    let stored = shared.etcd.glance_at_disk(|data_dir| data_dir.db()?.accounts()).await;
    let found = (declared, stored.context("the data volume does not answer")??);
    if agreed.as_ref() == Some(&found) {
        return Ok(());
    }
    let once_declared = record.accounts();
    let (changes, found) = off_thread(move || Ok((found.1.changes_for(&found.0, &once_declared), found))).await?;
    if !is_current(seen_at, record.seen_at, clock::now_ms()) {
        ensure!(changes.is_empty(), "another member has applied a newer file, which this one has yet to get");
        return Ok(());
    }
    let changes = shared.context.pause().await.permit(changes)?;
    stop.finish(client.declare(&found.0, seen_at, &changes, &record)).await?;
    *agreed = changes.is_empty().then_some(found);
    Ok(())
}
