//! Stale DNS that leads to some other pod. The hazard is to take that pod's answer for the dialled member's.
//!
//! Every host here names its namespace. An address, or a host that stops short of the namespace, cannot tell namesakes
//! apart, and the product accepts that.

use super::{Verdict, demand};
use crate::protocol::roster::Dialled;
use crate::protocol::url::Url;
use crate::protocol::{LocalMemberList, Member, PeerReport};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Pod {
    name: &'static str,
    namespace: &'static str,
}

impl Pod {
    /// Some of these names begin with others.
    fn all() -> Vec<Self> {
        let in_namespace = |namespace| ["etcd-1", "etcd-10"].map(|name| Self { name, namespace });
        ["prod", "prod-eu", "test"].into_iter().flat_map(in_namespace).collect()
    }

    /// The ways to write its peer URL.
    fn urls(self) -> Vec<String> {
        let host = format!("{}.etcd.{}", self.name, self.namespace);
        let mut hosts =
            ["", ".svc", ".svc.cluster.local", ".svc.cluster.local."].map(|end| host.clone() + end).to_vec();
        hosts.push(host.to_uppercase());
        hosts.iter().map(|host| format!("http://{host}:2380")).collect()
    }
}

pub fn search() -> Verdict {
    for wanted in Pod::all() {
        for reached in Pod::all() {
            for dialled_url in wanted.urls() {
                for advertised_url in reached.urls() {
                    judge(wanted, &dialled_url, reached, advertised_url)?;
                }
            }
        }
    }
    Ok(())
}

fn judge(wanted: Pod, dialled_url: &str, reached: Pod, advertised_url: String) -> Verdict {
    let dialled = Dialled { name: wanted.name, url: &Url::parse(dialled_url)? };
    let case = format!("dialling {dialled_url} reaches {advertised_url}");
    let name = reached.name.to_owned();
    let peer_urls = vec![advertised_url];
    let report = PeerReport { name: name.clone(), peer_urls: peer_urls.clone(), ..PeerReport::default() };
    let list = LocalMemberList { members: vec![Member { name, peer_urls, ..Member::default() }], ..Default::default() };

    let is_right_pod = wanted == reached;
    demand!(dialled.accepts_report(&report) == is_right_pod, "a report is misjudged when {case}");
    let mistyped = PeerReport { peer_urls: vec![report.peer_urls[0].replace("http:", "https:")], ..report };
    demand!(!dialled.accepts_report(&mistyped), "the wrong scheme is taken when {case}");
    demand!(dialled.accepts_list(&list, &[dialled_url.to_owned()]) == is_right_pod, "a list is misjudged when {case}");
    Ok(())
}
