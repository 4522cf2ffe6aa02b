//! etcd sends its peer traffic through `HTTP_PROXY` and `HTTPS_PROXY`, even when they were set for S3.

use std::ffi::OsString;

use hyper_util::client::proxy::matcher::Matcher;

use super::Settings;
use crate::protocol::url::Url;

/// A peer that etcd would reach through a proxy.
#[derive(Clone, Debug)]
pub struct ProxiedPeer {
    pub variable: &'static str,
    pub host: String,
}

pub fn first_proxied_peer(environment: &[(OsString, OsString)], settings: &Settings) -> Option<ProxiedPeer> {
    let read = |name: &str| {
        let of = |name: &str| environment.iter().find(|(set, value)| set == name && !value.is_empty());
        of(name).or_else(|| of(&name.to_ascii_lowercase())).and_then(|(_, value)| value.to_str()).unwrap_or_default()
    };
    let proxies = Matcher::builder().http(read("HTTP_PROXY")).https(read("HTTPS_PROXY")).no(read("NO_PROXY")).build();
    // Go never uses a proxy for loopback.
    let is_proxied =
        |url: &Url| !url.is_loopback() && url.to_string().parse().is_ok_and(|uri| proxies.intercept(&uri).is_some());
    let listed = settings.others().flat_map(|member| member.urls.clone());
    let in_domain =
        settings.init.cluster_domain.iter().map(|domain| settings.peer_urls[0].with_host(format!("any.{domain}")));
    let url = listed.chain(in_domain).find(is_proxied)?;
    Some(ProxiedPeer { variable: if url.is_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" }, host: url.host })
}
