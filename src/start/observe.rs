//! Gathers the evidence that `decide` needs, the cheapest first. Changes nothing.

use std::hash::{BuildHasher, RandomState};

use anyhow::Result;

use crate::cluster::{self, Api, Asker};
use crate::decide::{self, Action, Contents, Exit, Observation, Offer, OwnAddress, Plan, Policy, Room, decide};
use crate::node::Node;
use crate::settings::Listed;
use crate::snapshot::Catalog;

pub struct Observer<'a> {
    node: &'a Node,
    pub exit: Option<Exit>,
    /// The nonce and the backing live only as long as this wait. A restart withdraws both, which
    /// is safe: until a founder's WAL exists it has served nobody.
    nonce: String,
    backing: Option<String>,
    /// The peers that waited with no data, when last all did.
    empty_peers: Vec<String>,
    recovery: Offer,
    startup: Offer,
    catalog: Catalog,
    hasher: RandomState,
    /// `plan` opens no waiting room, so it cannot meet itself.
    pub is_dry_run: bool,
}

impl<'a> Observer<'a> {
    pub fn new(node: &'a Node, exit: Option<Exit>) -> Self {
        let own = &node.settings.own;
        let unchecked = |is_on| if is_on { Offer::Pending } else { Offer::Nothing };
        Self {
            node,
            exit,
            nonce: cluster::random_id(),
            backing: None,
            empty_peers: Vec::new(),
            recovery: unchecked(own.recovery),
            startup: unchecked(own.startup_snapshot.is_some()),
            catalog: Catalog::default(),
            hasher: RandomState::new(),
            is_dry_run: false,
        }
    }

    pub fn back(&mut self, nonce: &str) {
        self.backing = Some(nonce.to_owned());
    }

    /// The others that this member agreed to found a cluster with.
    pub fn fellow_founders(&self) -> Vec<String> {
        self.backing.as_ref().map(|_| self.empty_peers.clone()).unwrap_or_default()
    }

    /// An observation in which every peer is silent.
    pub fn look_at_volume(&self, is_in_use: bool) -> Result<Observation> {
        let Node { settings, volume, .. } = self.node;
        let contents = if is_in_use { Contents::InUse } else { volume.contents()? };
        let paused = self.node.is_paused();
        let mut me = Room {
            name: settings.name.clone(),
            peer_urls: self.node.peer_urls(),
            nonce: self.nonce.clone(),
            ..Room::default()
        };
        if matches!(contents, Contents::Empty | Contents::DbWithoutWal) {
            me = Room {
                empty: !paused,
                backing: self.backing.clone(),
                earlier_cluster: self.earlier_cluster(&contents)?,
                recovery: self.recovery.clone(),
                startup: self.startup.clone(),
                reset: volume.reset_request()?,
                ..me
            };
        }
        Ok(Observation {
            me,
            policy: Policy {
                paused,
                own_bootstrap: settings.own_bootstrap().is_some(),
                unlisted: settings.own_listing().is_none(),
            },
            volume: decide::Volume {
                contents,
                rejoining: volume.journal().is_ok_and(|journal| journal.rejoining),
                space_missing: volume.space_missing(),
            },
            exit: self.exit,
            own_address: OwnAddress::Silent,
            peers: cluster::unasked(settings),
            quorum: Err("not asked yet".to_owned()),
        })
    }

    fn earlier_cluster(&self, contents: &Contents) -> Result<Option<String>> {
        let Node { settings, volume, .. } = self.node;
        Ok(if matches!(contents, Contents::DbWithoutWal) {
            Some(format!("{} has no WAL in {}", volume.db_path().display(), volume.wal_dir().display()))
        } else if let Some(copy) = volume.set_aside_copies()?.pop() {
            Some(format!("data is set aside in {}", copy.path.display()))
        } else {
            settings
                .declared_existing
                .then(|| format!("{} is existing", settings.options.origin("initial-cluster-state")))
        })
    }

    /// Completes `seen`. With the plan comes the voter that showed a quorum, if one did.
    pub async fn ask_around(&mut self, seen: &mut Observation) -> (Plan, Option<Api>) {
        let dialer = &self.node.dialer;
        let (identity, known) = match &seen.volume.contents {
            Contents::Data(data) => (data.identity, data.members.iter().map(Listed::from).collect()),
            _ => (None, Vec::new()),
        };
        let state = if self.is_dry_run { String::new() } else { format!("{:x}", self.hasher.hash_one(&seen.me)) };
        seen.peers = dialer.survey(known, &Asker { state, identity }).await;

        let in_own_cluster = |id| identity.is_none_or(|identity| identity.cluster_id == id);
        let views = seen.views().map(|(_, view)| view).filter(|view| in_own_cluster(view.cluster_id));
        // A joiner that has applied nothing knows nobody's client URLs.
        let Some(view) =
            views.max_by_key(|view| view.members.iter().filter(|member| member.has_started()).count()).cloned()
        else {
            if seen.me.empty {
                self.check_snapshots(&mut seen.me).await;
            }
            let plan = decide(seen);
            if matches!(plan.action, Action::Back(_)) {
                self.empty_peers = seen.rooms().map(|room| room.name.clone()).collect();
            }
            return (plan, None);
        };
        seen.own_address = if self.is_dry_run { OwnAddress::Mine } else { dialer.own_address(&self.nonce).await };
        if let plan = decide(seen)
            && plan.action.starts_etcd()
        {
            return (plan, None);
        }
        let (api, quorum) = match dialer.quorum_among(&view).await {
            Ok(found) => found,
            Err(failure) => {
                seen.quorum = Err(failure.to_string());
                return (decide(seen), None);
            }
        };
        // A retirement explains the removal, and ends without a restart.
        if let Some(exit) = self.exit.as_mut().filter(|_| quorum.retired.contains(&seen.me.name)) {
            exit.had_voted = false;
        }
        seen.quorum = Ok(quorum);
        (decide(seen), Some(api))
    }

    /// Hashing takes seconds for a large file, so it runs off the thread that serves signals.
    async fn check_snapshots(&mut self, me: &mut Room) {
        let own = &self.node.settings.own;
        let (store, startup) = (own.recovery.then(|| own.snapshots_dir.clone()), own.startup_snapshot.clone());
        if store.is_none() && startup.is_none() {
            return;
        }
        let mut catalog = std::mem::take(&mut self.catalog);
        let checked = tokio::task::spawn_blocking(move || {
            let recovery = store.map_or(Offer::Nothing, |store| catalog.freshest_in(&store));
            (recovery, startup.map_or(Offer::Nothing, |file| catalog.single(&file)), catalog)
        });
        (self.recovery, self.startup, self.catalog) =
            checked.await.unwrap_or((Offer::Pending, Offer::Pending, Catalog::default()));
        (me.recovery, me.startup) = (self.recovery.clone(), self.startup.clone());
    }
}
