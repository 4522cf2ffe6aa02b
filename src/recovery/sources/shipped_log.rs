//! The store's snapshot with the log that was shipped after it. It is replayed only where no survivor has as much.

use tracing::{info, warn};

use super::{Cached, Finding, Thoroughness};
use crate::backup::{Item, LogRoute, Route};
use crate::context::Context;
use crate::protocol::checkpoints::Pass;
use crate::protocol::{Log, Source, SourceStatus, segments};
use crate::recovery::OpenSource;
use crate::recovery::shipped::{self, Reached};

#[derive(Default)]
pub struct ShippedLog {
    need: Need,
    /// It outlasts a round in which the store or a peer is slow.
    replayed: Option<Cached<(Item, LogRoute)>>,
    /// The hole that was last logged.
    hole: Option<String>,
}

#[derive(Default)]
enum Need {
    /// The snapshot stands alone.
    #[default]
    None,
    /// It is ranked and not replayed, or it is not yet known whether it is needed.
    Unreplayed(SourceStatus),
    Replayed,
}

impl ShippedLog {
    /// What takes the place of the snapshot's own status.
    pub(super) fn status(&self) -> Option<SourceStatus> {
        match &self.need {
            Need::Unreplayed(status) => Some(status.clone()),
            _ => self.finding().map(|finding| finding.status.clone()),
        }
    }

    pub(super) fn finding(&self) -> Option<&Finding> {
        self.replayed.as_ref().filter(|_| matches!(self.need, Need::Replayed)).map(|cached| &cached.finding)
    }

    pub(super) async fn examine(
        &mut self,
        context: &Context,
        base: Option<&Finding>,
        survivors: &[&SourceStatus],
        thoroughness: Thoroughness,
    ) {
        self.need = Need::None;
        let Some(Finding { route: Some(route), status: SourceStatus::Ready(snapshot), .. }) = base else { return };
        let Some(log) = &route.log else {
            if let Some(hole) = route.hole.as_ref().filter(|hole| self.hole.as_ref() != Some(hole)) {
                warn!("{} cannot be taken any further: {hole}", route.label());
                self.hole = route.hole.clone();
            }
            return;
        };
        if survivors.contains(&&SourceStatus::Pending) {
            self.need = Need::Unreplayed(SourceStatus::Pending);
            return;
        }
        if !segments::is_needed(log.cluster_id, &log.end, survivors.iter().filter_map(|status| status.source())) {
            return;
        }
        let source = as_listed(snapshot, route, log);
        if thoroughness == Thoroughness::DryRun || source.obstacle.is_some() {
            self.need = Need::Unreplayed(SourceStatus::Ready(source));
            return;
        }
        let key = (route.base.item.clone(), log.clone());
        let still_holds =
            |cached: &Cached<_>| cached.key == key && (cached.is_recent() || !cached.finding.is_worth_retrying);
        if !self.replayed.as_ref().is_some_and(still_holds) {
            // The old finding's file may be what fills the disk.
            self.replayed = None;
            self.replayed = Some(Cached::new(key, replay(context, route, source).await));
        }
        self.need = Need::Replayed;
    }
}

/// As the names of its files describe it.
fn as_listed(snapshot: &Source, route: &Route, log: &LogRoute) -> Source {
    let mut history = snapshot.history.clone();
    history.revision = history.revision.max(log.end.revision);
    history.ids.push(log.cluster_id);
    Source {
        label: route.label(),
        term: log.end.link.term,
        log: Some(Log { cluster_id: log.cluster_id, last_index: log.end.last, applied_revision: history.revision }),
        written_at: log.end.to_time / 1000,
        history,
        ..snapshot.clone()
    }
}

async fn replay(context: &Context, route: &Route, mut source: Source) -> Finding {
    info!("Replaying {}", source.label);
    let Reached { db, point, shortfall } = match shipped::follow(context, route, Pass::QUICK).await {
        Ok(reached) => reached,
        Err(error) => return Finding { is_worth_retrying: true, ..Finding::blocked(source, format!("{error:#}")) },
    };
    match shortfall {
        Some(why) => warn!("{} ends early, at {}: {why}. Later writes are lost", source.label, point.describe()),
        None => info!("Replayed {} requests, to {}", point.requests, point.describe()),
    }
    let past = source.history.clone();
    (source.history.revision, source.term, source.written_at) = (point.revision, point.term, point.time / 1000);
    source.log = source.log.map(|log| Log { last_index: point.index, applied_revision: point.revision, ..log });
    Finding { past, ..Finding::of(OpenSource { source, file: db, member_id: route.base.metadata.member_id }) }
}
