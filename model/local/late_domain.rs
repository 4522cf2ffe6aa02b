//! Members that know each other only by `ETCD_CLUSTER_DOMAIN`. The hazard is one that founds alone although it has
//! peers.

use std::net::{IpAddr, Ipv4Addr};

use super::{Verdict, demand, observation, report};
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
    dns: Dns,
}

pub fn search() -> Verdict {
    for members in 1..=3 {
        for dns in [Dns::Down, Dns::Late, Dns::Current] {
            let case = Case { members, dns };
            if members > 1 {
                demand!(!case.founds_alone(), "a member with peers founds alone: {case:?}");
            } else if dns == Dns::Current {
                demand!(case.founds_alone(), "a lone member waits for ever: {case:?}");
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
            Dns::Current => Ok((0..self.members).map(address).collect()),
            Dns::Late => Err(LookupFailure::NoSuchName),
        };
        let peers = match addresses_in_domain(domain, false) {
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
