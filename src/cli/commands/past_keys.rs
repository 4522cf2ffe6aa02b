//! `snapshot get` and `snapshot restore-keys`: some keys as they were, with no rollback of the cluster.

use std::collections::HashMap;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tracing::info;

use super::backup::{self, Backup};
use super::manual::confirm;
use super::{find_voter, print};
use crate::cli::grammar::When;
use crate::context::Context;
use crate::etcd::EtcdClient;
use crate::protocol::undo::{KeyState, Undo, undo};
use crate::recovery::past;
use crate::util::clock;

/// The keys with one prefix, as of one revision, a page at a time.
struct Keys<'a> {
    client: &'a EtcdClient,
    prefix: &'a [u8],
    revision: u64,
    page: std::vec::IntoIter<KeyState>,
    last: Option<Vec<u8>>,
}

impl<'a> Keys<'a> {
    fn new(client: &'a EtcdClient, prefix: &'a [u8], revision: u64) -> Self {
        Self { client, prefix, revision, page: Vec::new().into_iter(), last: None }
    }

    async fn next(&mut self) -> Result<Option<KeyState>> {
        if self.page.len() == 0 {
            let page = self.client.page(self.prefix, self.last.as_deref(), self.revision).await?;
            self.last = page.last().map(|state| state.key.clone()).or(self.last.take());
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}

/// Prints as `etcdctl get --prefix` does, also with `--json`.
pub async fn get(context: &Context, prefix: &[u8], when: When, keys_only: bool, as_json: bool) -> Result<()> {
    let source = backup::open(context, Backup::At(when)).await?;
    info!("Reading {}", source.describe());
    let point = source.reached.point;
    let write_all = async |client: &EtcdClient| {
        let (mut keys, mut out) = (Keys::new(client, prefix, point.revision), BufWriter::new(io::stdout()));
        if as_json {
            write!(out, r#"{{"revision":{},"time":"{}","kvs":["#, point.revision, clock::rfc3339_ms(point.time))?;
        }
        let mut separator = "";
        while let Some(KeyState { key, value, lease, mod_revision }) = keys.next().await? {
            let value = Some(value).filter(|_| !keys_only);
            if as_json {
                let (key, value) = (BASE64_STANDARD.encode(key), value.map(|value| BASE64_STANDARD.encode(value)));
                let pair = json!({ "key": key, "value": value, "lease": lease, "mod_revision": mod_revision });
                write!(out, "{}{pair}", std::mem::replace(&mut separator, ","))?;
            } else {
                [key]
                    .into_iter()
                    .chain(value)
                    .try_for_each(|line| out.write_all(&line).and_then(|()| writeln!(out)))?;
            }
        }
        if as_json {
            writeln!(out, "]}}")?;
        }
        Ok(out.flush()?)
    };
    let is_closed_pipe =
        |error: &anyhow::Error| error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe);
    past::read(context, &source.reached.db, write_all)
        .await
        .or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

pub async fn restore_keys(
    context: &Context,
    prefix: &[u8],
    when: When,
    is_confirmed: bool,
    is_dry_run: bool,
) -> Result<()> {
    find_voter(context).await.context("no voter with quorum answers")?;
    let source = backup::open(context, Backup::At(when)).await?;
    let revision = source.reached.point.revision;
    print(&format!("From {}:", source.describe()))?;
    let write_back = async |past: &EtcdClient| {
        let live = find_voter(context).await.context("no voter with quorum answers")?;
        let writes = show_difference(Keys::new(past, prefix, revision), Keys::new(&live, prefix, 0)).await?;
        if writes.is_empty() || is_dry_run {
            return print("Nothing was changed.");
        }
        confirm(is_confirmed).await?;
        let mut written = 0;
        for (key, if_revision) in &writes {
            let state = past.key(key, revision).await?.context("a key has left the temporary etcd")?;
            let put = live.put_back(&state, *if_revision).await;
            if put.with_context(|| format!("cannot write {}; {written} keys were written before it", shown(key)))? {
                written += 1;
            } else {
                print(&format!("! {} has changed since the difference was shown, and is left as it is", shown(key)))?;
            }
        }
        print(&format!("Wrote {written} keys."))?;
        ensure!(
            written == writes.len(),
            "{} keys had changed meanwhile; run this again to see them",
            writes.len() - written
        );
        Ok(())
    };
    past::read(context, &source.reached.db, write_back).await
}

/// Gives each key that is to be written, with the revision that it has now. Values are not shown: they may be secrets.
async fn show_difference(mut past: Keys<'_>, mut live: Keys<'_>) -> Result<Vec<(Vec<u8>, u64)>> {
    let (mut writes, mut leases, mut unchanged, mut newer) = (Vec::new(), HashMap::from([(0, true)]), 0, 0);
    let mut now = live.next().await?;
    while let Some(then) = past.next().await? {
        while now.as_ref().is_some_and(|now| now.key < then.key) {
            (newer, now) = (newer + 1, live.next().await?);
        }
        let same_key = now.take_if(|now| now.key == then.key);
        if same_key.is_some() {
            now = live.next().await?;
        }
        let lease_exists = match leases.get(&then.lease) {
            Some(exists) => *exists,
            None => *leases.entry(then.lease).or_insert(live.client.has_lease(then.lease).await?),
        };
        let (key, bytes) = (shown(&then.key), then.value.len());
        match undo(&then, same_key.as_ref(), lease_exists) {
            Undo::Unchanged => unchanged += 1,
            Undo::LeaseIsGone => print(&format!("! {key} is left out, as its lease {:x} is gone", then.lease))?,
            Undo::InitsOwn => print(&format!("! {key} is left out, as it is etcd-init's own"))?,
            Undo::Write { if_revision } => {
                print(&match &same_key {
                    Some(now) => format!("~ {key} ({bytes} bytes, in place of {})", now.value.len()),
                    None => format!("+ {key} ({bytes} bytes)"),
                })?;
                writes.push((then.key, if_revision));
            }
        }
    }
    while now.is_some() {
        (newer, now) = (newer + 1, live.next().await?);
    }
    print(&format!("{} keys to write, {unchanged} unchanged, and {newer} that came later and stay.", writes.len()))?;
    Ok(writes)
}

/// A key may hold anything, also what a terminal would act on.
fn shown(key: &[u8]) -> String {
    str::from_utf8(key).map_or_else(|_| key.escape_ascii().to_string(), |text| text.escape_debug().to_string())
}
