//! The member list of `ETCD_INITIAL_CLUSTER`.

use super::value;
use crate::protocol::roster::ListedMember;
use crate::protocol::url::Url;

/// Reads `name=url` pairs; a name may repeat to give a member several URLs. A bare host takes
/// the scheme and port of `local_url`, and is named after its first label.
pub fn parse(text: &str, local_url: &Url) -> Result<Vec<ListedMember>, String> {
    let tight = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut members: Vec<ListedMember> = Vec::new();
    for item in value::words(&tight) {
        let (name, address) = item.split_once('=').map_or((None, item), |(name, address)| (Some(name), address));
        let url = if name.is_some() || address.contains("://") {
            Url::parse(address)?
        } else {
            bare_host(address, local_url)?
        };
        let name = match name {
            Some("") => return Err(format!("{item:?} has no name; write name=http://host:2380")),
            Some(name) => name,
            None if url.ip().is_some() => &url.host,
            None => url.host.split('.').next().unwrap_or(&url.host),
        };
        match members.iter().find(|member| member.urls.contains(&url)) {
            Some(member) if member.name == name => continue,
            Some(member) => {
                return Err(format!("{} and {name} share {url}; give each member its own peer URL", member.name));
            }
            None => {}
        }
        match members.iter_mut().find(|member| member.name == name) {
            Some(member) => member.urls.push(url),
            None => members.push(ListedMember { name: name.to_owned(), urls: vec![url] }),
        }
    }
    Ok(members)
}

fn bare_host(host: &str, local_url: &Url) -> Result<Url, String> {
    let scheme = if local_url.is_tls() { "https" } else { "http" };
    Url::parse(&format!("{scheme}://{host}")).or_else(|_| Url::parse(&format!("{scheme}://{host}:{}", local_url.port)))
}

/// The form that etcd's `initial-cluster` takes.
pub fn join<'a>(members: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> String {
    let pairs = members.into_iter().flat_map(|(name, urls)| urls.into_iter().map(move |url| format!("{name}={url}")));
    pairs.collect::<Vec<_>>().join(",")
}
