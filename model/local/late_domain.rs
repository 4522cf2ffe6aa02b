//! Members that know each other only by `ETCD_CLUSTER_DOMAIN`. The hazard is one that founds alone although it has
//! peers.

use std::net::{IpAddr, Ipv4Addr};

use super::{BOTH, Verdict, demand, observation, report};
use crate::protocol::roster::{LookupFailure, addresses_in_domain};
use crate::protocol::{Action, Contents, Leftovers, Peer, decide};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Dns {
    Down,
    /// It answers, and knows of none of the members yet.
    Late,
    Current,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    members: u8,
    /// A lone member may have a domain in its settings that nobody publishes.
    is_domain_published: bool,
    dns: Dns,
    has_own_name_in_hosts_file: bool,
}

pub fn search() -> Verdict {
    search_with(false)
}

pub fn search_with(has_own_name_in_hosts_file: bool) -> Verdict {
    for members in 1..=3 {
        for is_domain_published in BOTH.into_iter().filter(|is_published| *is_published || members == 1) {
            for dns in [Dns::Down, Dns::Late, Dns::Current] {
                let case = Case { members, is_domain_published, dns, has_own_name_in_hosts_file };
                if members > 1 {
                    demand!(!case.founds_alone(), "a member with peers founds alone: {case:?}");
                } else if dns == Dns::Current {
                    demand!(case.founds_alone(), "a lone member waits for ever: {case:?}");
                }
            }
        }
    }
    Ok(())
}

fn address(at: u8) -> IpAddr {
    Ipv4Addr::new(192, 0, 2, at).into()
}

impl Case {
    fn founds_alone(self) -> bool {
        let domain = match self.dns {
            Dns::Down => Err(LookupFailure::NoAnswer),
            Dns::Current if self.is_domain_published => Ok((0..self.members).map(address).collect()),
            Dns::Current | Dns::Late => Err(LookupFailure::NoSuchName),
        };
        let own_name_resolves = self.dns == Dns::Current || self.has_own_name_in_hosts_file;
        let peers = match addresses_in_domain(domain, own_name_resolves) {
            None => vec![Peer::unreachable("the domain", "")],
            Some(addresses) => {
                let others = addresses.into_iter().filter(|other| *other != address(0));
                others.map(|other| Peer::unreachable(&other.to_string(), "")).collect()
            }
        };
        let seen = observation(report(0, None, Some(Leftovers::default())), Contents::Empty, peers);
        matches!(decide(&seen).action, Action::CreateCluster(_))
    }
}
