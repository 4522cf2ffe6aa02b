//! Name lookups that tell "no such name" from "no answer".

use std::net::IpAddr;
use std::time::Duration;

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType, getaddrinfo};

use crate::protocol::roster::LookupFailure;

/// A resolver tries its second server only after 5 s.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(6);

pub async fn lookup(host: &str) -> Result<Vec<IpAddr>, LookupFailure> {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let host = host.to_owned();
    let lookup = tokio::task::spawn_blocking(move || {
        let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
        match getaddrinfo(Some(&host), None, Some(hints)) {
            Ok(found) => Ok(found.flatten().map(|found| found.sockaddr.ip()).collect()),
            Err(error) if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) => {
                Err(LookupFailure::NoSuchName)
            }
            Err(_) => Err(LookupFailure::NoAnswer),
        }
    });
    match tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(Ok(answer)) => answer,
        _ => Err(LookupFailure::NoAnswer),
    }
}
