//! A member with no data that sees no running cluster: the roster elects a founder.

use super::choose::{Choice, choose};
use super::side_by_side::Way;
use super::*;

/// Hazard: reports are read at different moments, so two members can each see themselves as the founder, as when a
/// snapshot turns up in between.
/// Rule: a member creates a cluster only once every report endorses its nonce. Its own counts too, and is published
/// before it asks the others.
/// Enough: a member endorses one founder at a time. Of two would-be founders, each has read the other's endorsement
/// after publishing its own, so one of them gave way later, and that one does not found. A nonce is new at each start,
/// so an endorsement never outlives the attempt that it was for. Members that restore side by side are all founders, of
/// one cluster, and the same holds between any of them and a rival.
pub fn with_roster(seen: &Observation) -> Plan {
    let mut reports: Vec<_> = seen.all_reports().collect();
    reports.sort_by_key(|report| &report.name);
    let choice = check_roster(seen, &reports).and_then(|()| choose(&reports));
    let choice = match choice {
        Ok(choice) => choice,
        Err(awaited) => return Plan::wait(awaited),
    };
    let side_by_side = match side_by_side::way(seen, &reports, &choice) {
        Way::NotYet(plan) => return plan,
        Way::FounderAlone => None,
        Way::SideBySide(restore) => Some(restore),
    };
    let Choice { founder, mode, source, succeeds } = choice;
    let election = Election {
        roster: names_of(reports.iter().copied()),
        founder: founder.name.clone(),
        source: source.map(|source| SourceSummary { label: source.label.clone(), revision: source.history.revision }),
        is_side_by_side: side_by_side.is_some(),
    };

    let founding = side_by_side.as_ref().map_or(&founder.nonce, |restore| &restore.terms);
    let is_undecided = |report: &PeerReport| {
        let withholds = report.endorses.as_ref() != Some(founding);
        rule!(the_founder_endorses_itself_first, withholds, without: withholds && report.nonce != founder.nonce)
    };
    if !seen.peers.is_empty() {
        if is_undecided(&seen.me) {
            let endorsement = Endorsement {
                founding: founding.clone(),
                others: names_of(seen.peer_reports()),
                is_recovery: mode == Mode::DisasterRecovery,
            };
            return Plan::new(mode, Action::EndorseFounder(endorsement), Reason::FounderChosen { election });
        }
        if founder.nonce != seen.me.nonce && side_by_side.is_none() {
            return Plan::new(mode, Action::Wait, Reason::AwaitingFounder { election });
        }
        let undecided = names_of(reports.iter().copied().filter(|report| is_undecided(report)));
        if rule!(all_endorse_the_founder, !undecided.is_empty(), without: false) {
            return Plan::new(mode, Action::Wait, Reason::AwaitingEndorsements { election, undecided });
        }
    }
    let joiners = names_of(reports.iter().copied().filter(|report| report.name != seen.me.name));
    let cluster = NewCluster { source: source.cloned(), succeeds, joiners, side_by_side };
    Plan::new(mode, Action::CreateCluster(Box::new(cluster)), Reason::FounderChosen { election })
}

/// Hazard: a member that is silent, or that holds data and runs no etcd, may be all that is left of a cluster. An empty
/// volume cannot know whether it lost anything, so even a majority of empty members proves nothing.
/// Rule: nobody is endorsed until the whole roster answers that it has no data in use.
/// Enough: a cluster's voters are in the roster, so none of them is left to form a quorum.
fn check_roster(seen: &Observation, reports: &[&PeerReport]) -> Result<(), Reason> {
    let silent = seen.silent_peers();
    if rule!(the_whole_roster_answers_before_a_founding, !silent.is_empty(), without: false) {
        return Err(Reason::PeersSilent { peers: silent });
    }
    let holder = reports.iter().find(|report| !report.is_empty);
    if let Some(holder) = rule!(nobody_is_endorsed_while_a_waiting_peer_has_data, holder, without: None::<&&PeerReport>)
    {
        return Err(Reason::PeerHoldsData { name: holder.name.clone() });
    }
    if let Some(pair) = reports.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Err(Reason::DuplicateName { name: pair[0].name.clone() });
    }
    // With several peer URLs, one may be another member's, as when a list gives two members one name.
    if seen.own_address == OwnAddress::Other {
        return Err(Reason::OwnAddressTaken { peer_urls: seen.me.peer_urls.clone() });
    }
    // The listed members would not wait for this one. Its set-aside data, if it has any, must still compete.
    if seen.policy.is_unlisted && seen.me.set_aside == SourceStatus::Nothing {
        return Err(Reason::NotListed);
    }
    Ok(())
}

fn names_of<'a>(reports: impl Iterator<Item = &'a PeerReport>) -> Vec<String> {
    reports.map(|report| report.name.clone()).collect()
}
