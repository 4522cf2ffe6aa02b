//! Finds out where this member's own addresses lead, the present ones and the former.

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::{Asker, Peers};
use crate::etcd::peer_port;
use crate::protocol::moved::is_original;
use crate::protocol::roster::ListedMember;
use crate::protocol::url::Url;
use crate::protocol::{FormerAddress, Identity, Member, OwnAddress};

impl Peers {
    /// Dials this member's own advertised URLs, to see whether the waiting room with `nonce` is behind them.
    pub async fn own_address(&self, nonce: &str) -> OwnAddress {
        let mut verdict = OwnAddress::Silent;
        for url in &self.settings.peer_urls {
            let Ok(mut port) = self.connect(url).await else { continue };
            match self.announcement_at(&mut port, url, &Asker::default()).await {
                Ok(Some(announcement)) if announcement.report.nonce == nonce => verdict = OwnAddress::Mine,
                Ok(_) => return OwnAddress::Other,
                Err(_) => {}
            }
        }
        verdict
    }

    /// Succeeds if the etcd behind `url` runs as this member.
    pub async fn prove_address(&self, url: &Url, identity: Identity) -> Result<()> {
        let mut port = self.connect(url).await?;
        ensure!(peer_port::runs_as(&mut port, identity).await?, "another etcd answers there");
        Ok(())
    }

    /// Whether a peer URL of `entry` leads to the etcd that runs as that member.
    pub async fn is_entry_proven(&self, entry: &Member, cluster_id: u64) -> bool {
        let identity = Identity { cluster_id, member_id: entry.id };
        for url in &ListedMember::from(entry).urls {
            if self.prove_address(url, identity).await.is_ok() {
                return true;
            }
        }
        false
    }

    /// Dials the URLs of `entry`, while the waiting room with `nonce` is open and this member's etcd does not run.
    pub async fn former_address(&self, entry: &Member, identity: Identity, nonce: &str) -> FormerAddress {
        let urls = ListedMember::from(entry).urls;
        let answers = join_all(urls.iter().map(|url| self.occupant_of(url, entry, identity, nonce))).await;
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        let by_weight = [FormerAddress::Original, FormerAddress::Mine];
        by_weight.into_iter().find(|verdict| answers.contains(verdict)).unwrap_or(FormerAddress::Vacant)
    }

    async fn occupant_of(&self, url: &Url, entry: &Member, identity: Identity, nonce: &str) -> Result<FormerAddress> {
        let mut port = self.connect(url).await?;
        let is_this_member = match self.announcement_at(&mut port, url, &Asker::default()).await? {
            Some(announcement) if announcement.report.nonce == nonce => return Ok(FormerAddress::Mine),
            Some(announcement) => is_original(&announcement.report, entry, &self.settings.name),
            None => peer_port::runs_as(&mut port, identity).await?,
        };
        Ok(if is_this_member { FormerAddress::Original } else { FormerAddress::Vacant })
    }
}
