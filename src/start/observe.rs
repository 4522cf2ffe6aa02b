//! Gathers the evidence that `decide` needs, the cheapest first.

use std::hash::{BuildHasher, RandomState};

use anyhow::Result;

use super::Ending;
use super::offers::Offers;
use crate::cluster::{self, Api, Asker};
use crate::crypto;
use crate::decide::{self, Action, Contents, Member, Mode, Observation, OwnAddress, Plan, Policy, Reset, Room, decide};
use crate::node::Node;
use crate::settings::Listed;
use crate::volume::{Journal, ResetRequest};

pub struct Observer<'a> {
    node: &'a Node,
    pub ending: Option<Ending>,
    /// The nonce and the backing live only as long as this wait. A restart withdraws both, which
    /// is safe: until a founder's WAL exists it has served nobody.
    nonce: String,
    backing: Option<String>,
    /// The peers that waited with no data when last all did, and whether that was for a recovery.
    agreed: (Vec<String>, bool),
    /// The members that this member's data names.
    known: Vec<Listed>,
    pub(super) offers: Offers,
    request: Option<ResetRequest>,
    hasher: RandomState,
    /// A dry run changes nothing. It opens no waiting room, so it cannot meet itself.
    is_dry_run: bool,
}

impl<'a> Observer<'a> {
    pub fn new(node: &'a Node, ending: Option<Ending>) -> Self {
        Self {
            node,
            ending,
            nonce: crypto::random_id(),
            backing: None,
            agreed: Default::default(),
            known: Vec::new(),
            offers: Offers::default(),
            request: None,
            hasher: RandomState::new(),
            is_dry_run: false,
        }
    }

    /// `request` stands in for the one on the volume.
    pub fn dry_run(node: &'a Node, request: Option<ResetRequest>) -> Self {
        Self { is_dry_run: true, request, ..Self::new(node, None) }
    }

    pub fn back(&mut self, nonce: &str) -> Result<()> {
        self.node.volume.agree_reset(&self.agreed.0)?;
        self.backing = Some(nonce.to_owned());
        Ok(())
    }

    /// The others that this member agreed to found a cluster with, and whether as a recovery.
    pub fn agreement(&self) -> (Vec<String>, bool) {
        self.backing.as_ref().map(|_| self.agreed.clone()).unwrap_or_default()
    }

    /// Every member that this one can name.
    pub fn roster(&self) -> Vec<Listed> {
        self.node.settings.members.iter().chain(&self.known).cloned().collect()
    }

    /// An observation in which every peer is silent.
    pub fn look_at_volume(&mut self, is_in_use: bool) -> Result<Observation> {
        let Node { settings, volume, .. } = self.node;
        let mut contents = if is_in_use { Contents::InUse } else { volume.contents()? };
        let (paused, journal) = (self.node.is_paused(), volume.journal().unwrap_or_default());
        if !self.is_dry_run || self.request.is_none() {
            // One that cannot be read must not keep a member with data from starting.
            let has_data = matches!(contents, Contents::Data(_));
            self.request = volume.reset_request().or_else(|error| if has_data { Ok(None) } else { Err(error) })?;
        }
        if let Contents::Data(data) = &mut contents {
            data.damage = data.damage.take().or(self.ending.as_ref().and_then(|ending| ending.damage.clone()));
        }
        let mut seen = Observation {
            me: Room::default(),
            policy: Policy {
                paused,
                own_bootstrap: settings.own_bootstrap().is_some(),
                unlisted: settings.own_listing().is_none(),
            },
            volume: decide::Volume {
                contents,
                rejoining: journal.rejoining,
                space_missing: volume.space_missing(),
                is_full: volume.is_full(),
            },
            exit: self.ending.as_ref().map(|ending| ending.exit),
            own_address: OwnAddress::Silent,
            peers: cluster::unasked(settings),
            quorum: Err("not asked yet".to_owned()),
        };
        seen.me = self.own_room(&seen, &journal)?;
        Ok(seen)
    }

    fn own_room(&self, seen: &Observation, journal: &Journal) -> Result<Room> {
        let (settings, contents) = (&self.node.settings, &seen.volume.contents);
        let reset = |request: &ResetRequest| Reset {
            without: request.without.clone(),
            chosen: None,
            replaces: request.replaces,
            is_agreed: request.agreed,
        };
        let mut me = Room {
            name: settings.name.clone(),
            peer_urls: self.node.peer_urls(),
            nonce: self.nonce.clone(),
            // A new cluster is short of voters until all have joined, so one wipe can cost its quorum.
            recovering: settings.own.recovery
                || self.request.is_some()
                || journal.recovering
                || !journal.founding.is_empty(),
            reset: self.request.as_ref().map(reset),
            ..Room::default()
        };
        if matches!(contents, Contents::Empty | Contents::DbWithoutWal) {
            (me.empty, me.backing) = (!seen.policy.paused, self.backing.clone());
            me.earlier_cluster = self.earlier_cluster(contents, journal)?;
            self.offers.fill(self.node, contents, self.request.as_ref(), &mut me)?;
        }
        Ok(me)
    }

    fn earlier_cluster(&self, contents: &Contents, journal: &Journal) -> Result<Option<String>> {
        let Node { settings, volume, .. } = self.node;
        let was_first_founding = !journal.founding.is_empty() && !journal.recovering;
        Ok(if matches!(contents, Contents::DbWithoutWal) {
            Some(format!("{} has no WAL in {}", volume.db_path().display(), volume.wal_dir().display()))
        } else if let Some(copy) = volume.set_aside_copies()?.pop().filter(|_| !was_first_founding) {
            Some(format!("data is set aside in {}", copy.path.display()))
        } else {
            settings
                .declared_existing
                .then(|| format!("{} is existing", settings.options.origin("initial-cluster-state")))
        })
    }

    /// Completes `seen`. With the plan comes the voter that showed a quorum, if one did.
    pub async fn ask_around(&mut self, seen: &mut Observation) -> Result<(Plan, Option<Api>)> {
        self.survey(seen).await;
        if seen.views().next().is_none() {
            if seen.all_are_empty() {
                self.examine(seen).await?;
            }
            let plan = decide(seen);
            if matches!(plan.action, Action::Back(_)) {
                self.agreed =
                    (seen.rooms().map(|room| room.name.clone()).collect(), plan.mode == Mode::DisasterRecovery);
            }
            return Ok((plan, None));
        }
        seen.own_address =
            if self.is_dry_run { OwnAddress::Mine } else { self.node.dialer.own_address(&self.nonce).await };
        if let plan = decide(seen)
            && plan.action.starts_etcd()
        {
            return Ok((plan, None));
        }
        let api = self.seek_quorum(seen).await;
        // A retirement explains the removal, and ends without a restart.
        if let Some(ending) = &mut self.ending
            && seen.quorum.as_ref().is_ok_and(|quorum| quorum.retired.contains(&seen.me.name))
        {
            ending.exit.had_voted = false;
        }
        Ok((decide(seen), api))
    }

    pub async fn survey(&mut self, seen: &mut Observation) {
        let data = match &seen.volume.contents {
            Contents::Data(data) => Some(data),
            _ => None,
        };
        let identity = data.and_then(|data| data.identity);
        let is_other = |member: &&Member| identity.is_none_or(|identity| identity.member_id != member.id);
        self.known = data.iter().flat_map(|data| &data.members).filter(is_other).map(Listed::from).collect();
        let is_quiet = self.is_dry_run || identity.is_some();
        let state = if is_quiet { String::new() } else { format!("{:x}", self.hasher.hash_one(&seen.me)) };
        seen.peers = self.node.dialer.survey(self.known.clone(), &Asker { state, identity }).await;
    }

    /// Looks at what this member could found from, and says so in its room.
    pub async fn examine(&mut self, seen: &mut Observation) -> Result<()> {
        self.offers.examine(self.node, seen, self.request.as_ref(), self.is_dry_run).await;
        seen.me = self.own_room(seen, &self.node.volume.journal().unwrap_or_default())?;
        Ok(())
    }

    /// In each cluster that answered: this member's own first, then any that may have taken its place.
    pub async fn seek_quorum(&self, seen: &mut Observation) -> Option<Api> {
        let own_cluster = self.node.volume.identity().map(|identity| identity.cluster_id);
        let mut views: Vec<_> = seen.views().map(|(_, view)| view.clone()).collect();
        // A joiner that has applied nothing knows nobody's client URLs.
        views.sort_by_key(|view| {
            let started = view.members.iter().filter(|member| member.has_started()).count();
            (Some(view.cluster_id) != own_cluster, view.cluster_id, std::cmp::Reverse(started))
        });
        views.dedup_by_key(|view| view.cluster_id);
        for view in &views {
            match self.node.dialer.quorum_among(view).await {
                Ok((api, quorum)) => {
                    seen.quorum = Ok(quorum);
                    return Some(api);
                }
                Err(failure) => seen.quorum = Err(failure.to_string()),
            }
        }
        None
    }
}
