//! Name lookups that tell "no such name" from "no answer".

use std::net::IpAddr;

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType, getaddrinfo};

use super::PATIENCE;

#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    NoSuchName,
    NoAnswer,
}

pub async fn lookup(host: &str) -> Result<Vec<IpAddr>, Miss> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let host = host.to_owned();
    let lookup = tokio::task::spawn_blocking(move || {
        let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
        match getaddrinfo(Some(&host), None, Some(hints)) {
            Ok(found) => Ok(found.flatten().map(|found| found.sockaddr.ip()).collect()),
            Err(error) if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) => {
                Err(Miss::NoSuchName)
            }
            Err(_) => Err(Miss::NoAnswer),
        }
    });
    // A resolver tries its second server only after 5 s.
    tokio::time::timeout(PATIENCE * 3, lookup).await.ok().and_then(Result::ok).unwrap_or(Err(Miss::NoAnswer))
}

/// `None` when DNS does not answer.
pub async fn resolves(host: &str) -> Option<bool> {
    match lookup(host).await {
        Ok(_) => Some(true),
        Err(Miss::NoSuchName) => Some(false),
        Err(Miss::NoAnswer) => None,
    }
}
