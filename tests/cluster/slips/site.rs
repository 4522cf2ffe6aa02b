//! The set-up that a slip is made in, and what each kind of slip does to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::catalogue::Kind::{self, *};
use super::catalogue::Slip;
use crate::support::*;

const LIST: &str = "ETCD_INITIAL_CLUSTER";
const ADVERTISED: &str = "ETCD_INITIAL_ADVERTISE_PEER_URLS";
const LISTEN: &str = "ETCD_LISTEN_PEER_URLS";
const OURS: &str = "set.test";
const THEIRS: &str = "other.test";
const CLONES: &str = "clone.test";

fn url(index: usize, domain: &str) -> String {
    format!("http://m-{index}.{domain}:{PEER_PORT}")
}

fn hosts(cluster: &Cluster, domain: &str) -> Vec<(String, String)> {
    (0..3).map(|index| (format!("m-{index}.{domain}"), cluster[index].address.clone())).collect()
}

fn publish(cluster: &Cluster, hosts: &[(String, String)]) {
    cluster.set_hosts(&hosts.iter().map(|(name, address)| (name.as_str(), address.as_str())).collect::<Vec<_>>());
}

/// Every cluster here has the same member names and the same token, as one chart would give them.
fn in_domain(domain: &str) -> Cluster {
    let mut cluster = Cluster::plain(3);
    (0..3).for_each(|index| _ = cluster[index].set(ADVERTISED, url(index, domain)));
    cluster.set("ETCD_INITIAL_CLUSTER_TOKEN", "shared").set("ETCD_INIT_LOG_FORMAT", "json");
    cluster.with_http().list(0..3);
    publish(&cluster, &hosts(&cluster, domain));
    cluster
}

/// A cluster that runs beside every trial, and that nobody means to touch.
pub struct Bystander {
    cluster: Cluster,
    at_start: (usize, i64),
}

impl Bystander {
    pub fn start() -> Self {
        let mut cluster = in_domain(THEIRS);
        cluster.form_until_ready(3);
        until("the token is recorded", || cluster.get(0, "/etcd-init/token").is_some());
        Self { at_start: Self::changes(&cluster), cluster }
    }

    /// Its log shows even a change of members that was undone.
    fn changes(cluster: &Cluster) -> (usize, i64) {
        let read = async |mut etcd: etcd_client::Client| Ok(etcd.get("any", None).await?.header().unwrap().revision());
        let revision = eventually("a read", || cluster.access.call(cluster[0].client_url(), read));
        let log = cluster[0].log();
        (
            ["added member", "removed member", "updated member"].iter().map(|words| log.matches(words).count()).sum(),
            revision,
        )
    }

    pub fn is_untouched(&self) -> bool {
        Self::changes(&self.cluster) == self.at_start
    }
}

pub struct Site {
    pub cluster: Cluster,
    pub clones: Cluster,
    right_settings: Vec<BTreeMap<String, String>>,
    right_hosts: Vec<(String, String)>,
    hosts: Vec<(String, String)>,
}

impl Site {
    pub fn new(slip: Slip, bystander: &Bystander) -> Self {
        let (mut cluster, clones) = (in_domain(OURS), in_domain(CLONES));
        cluster.set("ETCD_DISASTER_RECOVERY", if slip.recovery_is_on { "yes" } else { "no" });
        let hosts = [hosts(&cluster, OURS), hosts(&bystander.cluster, THEIRS), hosts(&clones, CLONES)].concat();
        publish(&cluster, &hosts);
        publish(&clones, &hosts);
        let right_settings = cluster.members.iter().map(|member| member.env.clone()).collect();
        Self { cluster, clones, right_settings, right_hosts: hosts.clone(), hosts }
    }

    /// A copy of a member's volume, from before the slip.
    pub fn image(&self, index: usize) -> PathBuf {
        self.cluster.path(&format!("image-{index}"))
    }

    /// Where a member's own volume is, while it has been given another.
    fn parked(&self, index: usize) -> PathBuf {
        self.cluster.path(&format!("parked-{index}"))
    }

    /// Makes the slip on these members, which are stopped.
    pub fn make(&mut self, slip: Slip, indexes: &[usize]) {
        match slip.kind {
            VolumeSwapped => self.rotate_volumes(slip, 1),
            kind if kind.is_about_volumes() => indexes.iter().for_each(|index| self.misplace_volume(slip, *index)),
            DnsLate | DnsLeadsToPeer | DnsLeadsToStranger => {
                indexes.iter().for_each(|index| self.mislead(slip.kind, *index))
            }
            _ => indexes.iter().for_each(|index| self.mistype(slip, *index)),
        }
    }

    /// Undoes it on these members, which are stopped. An old volume stays, as nobody has the newer one.
    pub fn put_right(&mut self, slip: Slip, indexes: &[usize]) {
        if slip.kind == VolumeSwapped {
            self.rotate_volumes(slip, -1);
        }
        for &index in indexes {
            self.cluster[index].env = self.right_settings[index].clone();
            self.hosts[index] = self.right_hosts[index].clone();
            self.clones[index].halt();
            if self.parked(index).exists() {
                move_tree(&self.parked(index), &self.cluster[index].wipe().data_dir());
            }
        }
        publish(&self.cluster, &self.hosts);
    }

    /// The two members of a swap, or all three.
    pub fn swapped_members(slip: Slip) -> Vec<usize> {
        slip.member.map_or(vec![0, 1, 2], |member| vec![member, (member + 1) % 3])
    }

    fn rotate_volumes(&mut self, slip: Slip, by: isize) {
        let members = Self::swapped_members(slip);
        members.iter().for_each(|index| move_tree(&self.cluster[*index].data_dir(), &self.parked(*index)));
        for (place, index) in members.iter().enumerate() {
            let from = members[(place as isize + by).rem_euclid(members.len() as isize) as usize];
            move_tree(&self.parked(from), &self.cluster[*index].data_dir());
        }
    }

    fn misplace_volume(&mut self, slip: Slip, index: usize) {
        let own = self.cluster[index].data_dir();
        fs::create_dir_all(&own).unwrap();
        match slip.kind {
            VolumeCopied => {
                move_tree(&own, &self.parked(index));
                copy_tree(&self.image(slip.member.map_or(0, |member| (member + 1) % 3)), &own);
            }
            VolumeOld => copy_tree(&self.image(index), &self.cluster[index].wipe().data_dir()),
            _ => {
                copy_tree(&self.image(index), &self.clones[index].data_dir());
                let recovery = &self.right_settings[index]["ETCD_DISASTER_RECOVERY"];
                self.clones[index].set("ETCD_DISASTER_RECOVERY", recovery);
                if slip.member.is_some() {
                    let list = self.right_settings[index][LIST].replace(&url(index, OURS), &url(index, CLONES));
                    self.clones[index].set(LIST, list);
                }
            }
        }
    }

    fn mislead(&mut self, kind: Kind, index: usize) {
        match kind {
            DnsLate => self.hosts[index].0 = "unpublished.test".to_owned(),
            DnsLeadsToPeer => self.hosts[index].1 = self.right_hosts[(index + 1) % 3].1.clone(),
            _ => self.hosts[index].1 = self.right_hosts[3 + index].1.clone(),
        }
        publish(&self.cluster, &self.hosts);
    }

    fn mistype(&mut self, slip: Slip, index: usize) {
        let peer = (index + 1) % 3;
        let entry = |index: usize| format!("m-{index}={}", url(index, OURS));
        let typo = |text: &str| match slip.kind {
            OwnUrlHost | PeersHost => text.replace(OURS, "ste.test"),
            OwnUrlScheme | PeersScheme => text.replace("http:", "https:"),
            _ => text.replace(&format!(":{PEER_PORT}"), ":12830"),
        };
        let member = &mut self.cluster[index];
        let list = member.env[LIST].clone();
        let with_typo_in = |index: usize| list.replace(&entry(index), &typo(&entry(index)));
        let without = |gone: usize| (0..3).filter(|index| *index != gone).map(entry).collect::<Vec<_>>().join(",");
        let misspelt = |member: &mut Member, right: &str, wrong: &str| {
            let value = member.env.remove(right).unwrap();
            member.set(wrong, value);
        };
        if matches!(slip.kind, ListenPort | MovedPort) {
            member.set(LISTEN, typo(&member.env[LISTEN]));
        }
        if matches!(slip.kind, AdvertisedPort | OwnUrlPort | MovedPort | OwnUrlHost | OwnUrlScheme) {
            member.set(ADVERTISED, typo(&member.env[ADVERTISED]));
        }
        let list = match slip.kind {
            OwnUrlPort | MovedPort | OwnUrlHost | OwnUrlScheme if slip.member.is_none() => typo(&list),
            OwnUrlPort | MovedPort | OwnUrlHost | OwnUrlScheme => with_typo_in(index),
            PeersPort | PeersHost | PeersScheme => with_typo_in(peer),
            OwnEntryMissing => without(index),
            PeersEntryMissing => without(peer),
            BothPeersMissing => entry(index),
            EntryDoubled => format!("{list},{}", entry(peer)),
            UrlUnderSecondName => format!("{list},m-3={}", url(peer, OURS)),
            StrangerAdded => format!("{list},m-3={}", url(peer, THEIRS)),
            StrangerInPeersPlace => list.replace(&url(peer, OURS), &url(peer, THEIRS)),
            _ => list.clone(),
        };
        member.set(LIST, list);
        match slip.kind {
            UnknownName => _ = member.set("ETCD_NAME", format!("n-{index}")),
            PeersName => _ = member.set("ETCD_NAME", format!("m-{}", slip.member.map_or(0, |_| peer))),
            Token => _ = member.set("ETCD_INITIAL_CLUSTER_TOKEN", "shraed"),
            MisspeltListVariable => misspelt(member, LIST, "ETCD_INITAL_CLUSTER"),
            MisspeltUrlVariable => misspelt(member, ADVERTISED, "ETCD_INITIAL_ADVERTISE_PEER_URL"),
            MisspeltNameVariable => misspelt(member, "ETCD_NAME", "ETCD_NAMES"),
            _ => {}
        }
    }
}
