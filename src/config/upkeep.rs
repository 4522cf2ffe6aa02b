//! The settings of what watches over a running member.

use std::path::PathBuf;
use std::time::Duration;

use super::typed::Typed;
use super::{value, variables};
use crate::protocol::url::Url;

#[derive(Clone, Debug)]
pub struct Upkeep {
    pub http: Option<Url>,
    pub condition_interval: Duration,
    pub conditions_on: Option<Objects>,
    pub api_server: Option<ApiServer>,
    /// The share of the db, in percent, that must be free space.
    pub defrag_threshold: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct ApiServer {
    pub url: String,
    /// Holds `token`, `ca.crt` and `namespace`.
    pub credentials: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum Objects {
    Pods,
    Nodes,
}

impl Upkeep {
    pub(super) fn read(typed: &mut Typed) -> Self {
        let interval = |text: &str| value::interval(text)?.ok_or("give a second or more".to_owned());
        let conditions_on = typed.get(variables::ETCD_INIT_CONDITIONS, objects).flatten();
        let api_server = api_server(typed);
        let is_explained = typed.report.blames(variables::ETCD_INIT_KUBE_URL.name());
        if conditions_on.is_some() && api_server.is_none() && !is_explained {
            let problem = "needs the API server; outside a pod, set ETCD_INIT_KUBE_URL";
            typed.report.error(variables::ETCD_INIT_CONDITIONS, problem);
        }
        Self {
            conditions_on,
            api_server,
            http: typed.get(variables::ETCD_INIT_HTTP_ADDRESS, address),
            condition_interval: typed
                .get(variables::ETCD_INIT_CONDITION_INTERVAL, interval)
                .unwrap_or(Duration::from_secs(30)),
            defrag_threshold: typed.get(variables::ETCD_INIT_DEFRAG_THRESHOLD, percent).flatten(),
        }
    }
}

fn objects(text: &str) -> Result<Option<Objects>, String> {
    match text.to_ascii_lowercase().as_str() {
        "pod" | "pods" => Ok(Some(Objects::Pods)),
        "node" | "nodes" => Ok(Some(Objects::Nodes)),
        off if off == "none" || value::boolean(off) == Ok(false) => Ok(None),
        _ => Err("use one of none, pods, nodes".to_owned()),
    }
}

fn api_server(typed: &mut Typed) -> Option<ApiServer> {
    let in_pod = typed.text(variables::KUBERNETES_SERVICE_HOST).map(|host| {
        let port = typed.text(variables::KUBERNETES_SERVICE_PORT).unwrap_or("443".to_owned());
        if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") }
    });
    let https = |text: &str| {
        value::server(text).ok().filter(|url| url.starts_with("https:")).ok_or("give an https URL".to_owned())
    };
    let url = typed.get(variables::ETCD_INIT_KUBE_URL, https).or(in_pod);
    let credentials = typed
        .text(variables::ETCD_INIT_KUBE_CREDENTIALS_DIR)
        .unwrap_or("/var/run/secrets/kubernetes.io/serviceaccount".to_owned());
    Some(ApiServer { url: url?, credentials: credentials.into() })
}

/// `2381`, `:2381`, `127.0.0.1:2381`, or the same as a URL.
fn address(text: &str) -> Result<Url, String> {
    let bare = text.strip_prefix("http://").unwrap_or(text);
    let port_alone = bare.trim_start_matches(':').parse::<u16>().map(|port| format!("0.0.0.0:{port}"));
    let url = Url::parse(&format!("http://{}", port_alone.as_deref().unwrap_or(bare))).ok();
    let url = url.filter(|url| url.port != 0 && (url.ip().is_some() || url.is_loopback()));
    url.ok_or("give a port, or an IP address and a port, like 0.0.0.0:2381; it serves plain HTTP".to_owned())
}

pub fn percent(text: &str) -> Result<Option<u8>, String> {
    match text.trim_end_matches('%').trim().parse() {
        Ok(percent @ 1..100) => Ok(Some(percent)),
        _ if value::boolean(text.trim_end_matches('%')) == Ok(false) => Ok(None),
        _ => Err("give the share of the db that must be free, from 1% to 99%, or 0 for never".to_owned()),
    }
}
