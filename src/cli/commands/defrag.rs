//! `defrag`.

use anyhow::{Context as _, Result};

use super::{find_voter, print};
use crate::context::Context;
use crate::tasks::defrag;

pub async fn defrag(context: &Context, threshold: Option<u8>) -> Result<()> {
    let client = find_voter(context).await.context("no voter with quorum answers")?;
    let count = defrag::each_voter(context, &client, |status| {
        threshold.is_none_or(|percent| defrag::is_fragmented(status, percent))
    })
    .await?;
    print(&format!("Members defragmented: {count}"))
}
