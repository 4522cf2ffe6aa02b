//! Who founds, and from what. Every member must come to the same choice from the same reports.

use super::*;

pub struct Choice<'a> {
    pub founder: &'a PeerReport,
    pub mode: Mode,
    pub source: Option<&'a Source>,
    pub succeeds: Option<History>,
}

/// A member that could found, and what from. With no source, the cluster would be empty.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    founder: &'a PeerReport,
    source: Option<&'a Source>,
}

/// `reports` is the whole roster, all empty, in the order of their names. The error is what to wait for.
///
/// Hazard: the copy that should found the cluster is one that this etcd cannot read, or reads wrongly.
/// Rule: it keeps its rank, and the roster waits for it.
/// Enough: no staler copy takes its place, and a copy that has lost anyway holds nobody up.
pub fn choose<'a>(reports: &[&'a PeerReport]) -> Result<Choice<'a>, Reason> {
    let choice = best_choice(reports)?;
    let Some(Source { label, obstacle: Some(why), log, .. }) = choice.source else { return Ok(choice) };
    if rule!(a_copy_that_cannot_be_restored_is_awaited, false, without: true) {
        return Ok(choice);
    }
    let name = choice.founder.name.clone();
    Err(match log {
        Some(_) => Reason::SetAsideUnreadable { name, why: format!("{label} cannot be used, as {why}"), best: None },
        None => Reason::SourceUnusable { name, label: label.clone(), why: why.clone() },
    })
}

fn best_choice<'a>(reports: &[&'a PeerReport]) -> Result<Choice<'a>, Reason> {
    let wants_recovery = reports.iter().any(|report| report.wants_recovery);
    if let Some(report) = reports.iter().find(|report| is_still_checking(report, wants_recovery)) {
        return Err(Reason::CheckingSources { name: report.name.clone() });
    }
    let candidate = match named_by_reset(reports)? {
        None if wants_recovery => freshest_copy(reports)?,
        named => named,
    };
    let Some(Candidate { founder, source }) = candidate else { return first_cluster(reports) };

    let mut past = source.map(|source| source.history.clone()).unwrap_or_default();
    for report in reports {
        past.cover(&report.past);
    }
    let mode = if source.is_some() { Mode::DisasterRecovery } else { Mode::New };
    let succeeds = (!past.ids.is_empty()).then_some(past);
    Ok(Choice { founder, mode, source, succeeds })
}

/// Set-aside data is read only for a recovery, so it is awaited only then.
fn is_still_checking(report: &PeerReport, wants_recovery: bool) -> bool {
    report.snapshot == SourceStatus::Pending
        || report.startup_snapshot == SourceStatus::Pending
        || (wants_recovery && report.set_aside == SourceStatus::Pending)
}

fn named_by_reset<'a>(reports: &[&'a PeerReport]) -> Result<Option<Candidate<'a>>, Reason> {
    let mut named = reports.iter().filter_map(|report| Some((*report, report.reset.as_ref()?.chosen.as_ref()?)));
    let Some((founder, chosen)) = named.next() else { return Ok(None) };
    let name = founder.name.clone();
    if let Some((other, _)) = named.find(|(_, other)| *other != chosen) {
        return Err(Reason::ResetsConflict { first: name, second: other.name.clone() });
    }
    match chosen {
        SourceStatus::Pending => Err(Reason::CheckingResetSource { name }),
        SourceStatus::Invalid(why) | SourceStatus::Unknown(why) => {
            Err(Reason::ResetSourceUnusable { name, why: why.clone() })
        }
        SourceStatus::Nothing | SourceStatus::Ready(_) => Ok(Some(Candidate { founder, source: chosen.source() })),
    }
}

/// Hazard: a recovery starts from one kind of copy, and drops writes that only the other kind has. A survivor may be
/// ahead of every snapshot, and a snapshot ahead of every survivor.
/// Rule: every member's set-aside data and every member's snapshot compete, and a copy that cannot be read is awaited.
/// Enough: the whole roster has answered and has no data in use, so there is no other copy, and none can change.
fn freshest_copy<'a>(reports: &[&'a PeerReport]) -> Result<Option<Candidate<'a>>, Reason> {
    let copies_of = |report: &'a PeerReport| {
        let survivor = rule!(survivors_are_sources, report.set_aside.source(), without: None);
        let snapshot = rule!(snapshots_compete_with_survivors, report.snapshot.source(), without: None);
        [survivor, snapshot].map(|source| Candidate { founder: report, source })
    };
    let best = freshest_of(reports.iter().flat_map(|report| copies_of(report)));
    let best_label = best.and_then(|best| best.source).map(|source| source.label.clone());
    let was_reset = reports.iter().any(|report| report.reset.is_some());
    for report in reports {
        if let SourceStatus::Unknown(why) = &report.set_aside {
            return Err(Reason::SetAsideUnreadable { name: report.name.clone(), why: why.clone(), best: best_label });
        }
        // With no copy at all, `first_cluster` takes this store for a sign of an earlier cluster.
        if let SourceStatus::Unknown(why) = &report.snapshot
            && let Some(best) = &best_label
            && !was_reset
        {
            return Err(Reason::StoreUnreadable { name: report.name.clone(), why: why.clone(), best: best.clone() });
        }
    }
    Ok(best)
}

/// Hazard: members that lost their data start an empty cluster, and clients take it for the old one.
/// Rule: one sign of an earlier cluster, on any member, stops a first founding.
/// Enough: the whole roster has answered, so every sign that exists is here. A person goes on with `reset`.
fn first_cluster<'a>(reports: &[&'a PeerReport]) -> Result<Choice<'a>, Reason> {
    let is_copy = |status: &SourceStatus| matches!(status, SourceStatus::Pending | SourceStatus::Ready(_));
    // Hazard: the line advises an empty start, and a person follows it while a copy exists.
    // Rule: it does so only where nobody has a copy, or anything unread that could hold one.
    // Enough: the whole roster has answered, so an empty start then gives up nothing.
    let has_copy = rule!(an_empty_start_is_advised_only_with_no_copy, reports.iter().any(|report| is_copy(&report.set_aside) || is_copy(&report.snapshot)), without: false);
    let is_unread = |status: &SourceStatus| matches!(status, SourceStatus::Unknown(_));
    let may_hide_copy = reports.iter().any(|report| is_unread(&report.set_aside) || is_unread(&report.snapshot));
    let earlier_cluster = reports.iter().find_map(|report| {
        let sign = report.set_aside.problem().or(report.snapshot.problem()).or(report.earlier_cluster.as_ref())?;
        Some(Reason::EarlierCluster { name: report.name.clone(), sign: sign.clone(), has_copy, may_hide_copy })
    });
    if let Some(reason) = rule!(a_sign_of_an_earlier_cluster_stops_a_new_one, earlier_cluster, without: None) {
        return Err(reason);
    }

    let seeds = reports.iter().map(|report| Candidate { founder: report, source: report.startup_snapshot.source() });
    if let Some(Candidate { founder, source }) = freshest_of(seeds) {
        return Ok(Choice { founder, mode: Mode::New, source, succeeds: None });
    }
    for report in reports {
        if let Some(why) = report.startup_snapshot.problem() {
            return Err(Reason::StartupSnapshotUnusable { name: report.name.clone(), why: why.clone() });
        }
    }
    Ok(Choice { founder: reports[0], mode: Mode::New, source: None, succeeds: None })
}

/// Candidates with no source are left out.
fn freshest_of<'a>(candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Candidate<'a>> {
    let candidates: Vec<_> = candidates.filter(|candidate| candidate.source.is_some()).collect();
    let best = freshest(candidates.iter().filter_map(|candidate| candidate.source))?;
    Some(candidates[best])
}
