//! What stops a member that has no data. One with data starts whatever its list says.
//!
//! The init never uses etcd's static bootstrap, so it makes that bootstrap's checks itself.

use super::misspelt::{Misspelling, Purpose};
use super::report::Report;
use super::{Settings, Version};
use crate::protocol::roster::ListedMember;
use crate::protocol::url::{self, Url};

const OWN_NAMES: &str = "give each member its own name";

pub fn check(settings: &Settings, report: &mut Report) {
    misspellings(settings, report);
    let options = &settings.options;
    if report.blames(&options.origin("initial-cluster")) || report.blames("ETCD_INITIAL_ADVERTISE_PEER_URLS") {
        return;
    }
    let problem = match settings.own_listing() {
        Some(listed) => problem_with_listing(settings, listed),
        None if settings.declared_existing || settings.init.cluster_domain.is_some() => None,
        None => Some(format!("does not list this member, {:?}; add it, or correct ETCD_NAME", settings.name)),
    };
    if let Some(problem) = problem {
        report.error(options.subject("initial-cluster"), problem);
    }
}

fn misspellings(settings: &Settings, report: &mut Report) {
    for Misspelling { subject, meant, purpose } in &settings.misspellings {
        let harm = match purpose {
            Purpose::FindingPeers if settings.is_alone() => "would found a cluster of its own",
            Purpose::FindingPeers => continue,
            Purpose::FindingData => "would start as if its data were lost",
        };
        report.error(subject.clone(), format!("unknown, so this member {harm}; rename it to {meant}, or remove it"));
    }
}

fn problem_with_listing(settings: &Settings, listed: &ListedMember) -> Option<String> {
    let advertised = settings.options.subject("initial-advertise-peer-urls");
    let is_at_own_url = |other: &&ListedMember| other.urls.iter().any(|url| settings.peer_urls.contains(url));
    if let Some(other) = settings.members.iter().filter(|other| other.name != listed.name).find(is_at_own_url) {
        return Some(format!(
            "gives this member's peer URL to {}, as {advertised}; correct ETCD_NAME or that",
            other.name
        ));
    }
    // Two names may be one host, which only DNS can tell.
    let may_match = |a: &Url, b: &Url| {
        a == b || (a.scheme == b.scheme && a.port == b.port && (a.ip().is_none() || b.ip().is_none()))
    };
    if let Some(url) = listed.urls.iter().find(|url| !settings.peer_urls.iter().any(|own| may_match(own, url))) {
        return Some(format!("gives this member {url}, but {advertised}; make them equal"));
    }
    // etcd makes the checks below only for a new cluster.
    if settings.declared_existing {
        return None;
    }
    let urls = url::strings(&listed.urls).join(",");
    let has_several_hosts = listed.urls.iter().any(|url| url.host != listed.urls[0].host);
    if !settings.has_peer_urls && has_several_hosts && settings.is_alone() {
        Some(format!(
            "has one name for {urls}; {OWN_NAMES} or, if all are this member's, set ETCD_INITIAL_ADVERTISE_PEER_URLS"
        ))
    } else if listed.urls.len() > settings.peer_urls.len() {
        Some(format!("has one name for {urls}, but {advertised}; {OWN_NAMES}"))
    } else if listed.urls.len() < settings.peer_urls.len() {
        Some(format!("gives this member {urls}, but {advertised}; make them equal"))
    } else {
        None
    }
}

/// An option that this etcd lacks is otherwise ignored, which here would leave each member to found alone.
pub fn check_discovery(settings: &Settings, version: Version, report: &mut Report) {
    let entry = settings.etcd_discovery_option().and_then(|name| settings.options.get(name));
    if let Some(entry) = entry.filter(|entry| entry.opt.home(version).is_none()) {
        let problem =
            format!("etcd {version} has no such way to find its peers; unset it, and set ETCD_INITIAL_CLUSTER");
        report.error(entry.subject(), problem);
    }
}
