//! `defrag`.

use anyhow::{Context, Result};

use super::{find_voter, print};
use crate::defrag;
use crate::node::Node;

pub async fn defrag(node: &Node, threshold: Option<u8>) -> Result<()> {
    let api = find_voter(node).await.context("no voter with quorum answers")?;
    let count =
        defrag::each(node, &api, |status| threshold.is_none_or(|percent| defrag::is_fragmented(status, percent)))
            .await?;
    print(&format!("Members defragmented: {count}"))
}
