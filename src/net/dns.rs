//! Name lookups that tell "no such name" from "no answer".

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use dns_lookup::{AddrInfoHints, LookupErrorKind, SockType, getaddrinfo};
use tokio::sync::watch;

use crate::protocol::roster::LookupFailure;

/// A resolver tries its second server only after 5 s.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(6);
/// A lookup that is older than this may have lost its packet, so the next caller starts another.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// A lookup cannot be cancelled, and holds a thread until the resolver gives up.
const MAX_LOOKUPS_PER_NAME: usize = 4;
const MAX_LOOKUPS: usize = 256;

type Answer = Result<Vec<IpAddr>, LookupFailure>;

/// Oldest first.
static UNDER_WAY: Mutex<Vec<Lookup>> = Mutex::new(Vec::new());

struct Lookup {
    host: String,
    began: Instant,
    answer: watch::Receiver<Option<Answer>>,
}

pub async fn lookup(host: &str) -> Answer {
    if let Ok(address) = host.parse() {
        return Ok(vec![address]);
    }
    let mut answer = join_or_begin(host, Instant::now(), resolve).ok_or(LookupFailure::NoAnswer)?;
    let answer = tokio::time::timeout(LOOKUP_TIMEOUT, answer.wait_for(Option::is_some)).await;
    answer.ok().and_then(|answer| answer.ok()?.clone()).unwrap_or(Err(LookupFailure::NoAnswer))
}

fn join_or_begin(
    host: &str,
    now: Instant,
    resolve: impl FnOnce(&str) -> Answer + Send + 'static,
) -> Option<watch::Receiver<Option<Answer>>> {
    let mut under_way = UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner);
    under_way.retain(|lookup| lookup.answer.has_changed().is_ok() && lookup.answer.borrow().is_none());
    let of_host: Vec<_> = under_way.iter().filter(|lookup| lookup.host == host).collect();
    let is_full = of_host.len() >= MAX_LOOKUPS_PER_NAME || under_way.len() >= MAX_LOOKUPS;
    if is_full || of_host.last().is_some_and(|newest| now - newest.began < SHARED_FOR) {
        return of_host.last().map(|newest| newest.answer.clone());
    }
    let (sender, answer) = watch::channel(None);
    let host = host.to_owned();
    under_way.push(Lookup { host: host.clone(), began: now, answer: answer.clone() });
    tokio::task::spawn_blocking(move || sender.send_replace(Some(resolve(&host))));
    Some(answer)
}

fn resolve(host: &str) -> Answer {
    let hints = AddrInfoHints { socktype: SockType::Stream.into(), ..AddrInfoHints::default() };
    match getaddrinfo(Some(host), None, Some(hints)) {
        Ok(found) => Ok(found.flatten().map(|found| found.sockaddr.ip()).collect()),
        Err(error) if matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData) => {
            Err(LookupFailure::NoSuchName)
        }
        Err(_) => Err(LookupFailure::NoAnswer),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, RwLock};

    use super::*;

    #[tokio::test]
    async fn callers_share_the_lookups_of_a_name_that_hangs() {
        let resolver = Arc::new(RwLock::new(()));
        let hang = resolver.write().unwrap();
        let ask = |number: u32| {
            let resolver = resolver.clone();
            let resolve =
                move |_: &str| Ok(Vec::from_iter(resolver.read().map(|_| IpAddr::from([0, 0, 0, number as u8])).ok()));
            join_or_begin("hung.test", Instant::now() + SHARED_FOR * 2 * number, resolve).unwrap()
        };
        let mut answers: Vec<_> = (1..=100).map(ask).collect();
        drop(hang);
        let last = answers[99].wait_for(Option::is_some).await.unwrap().clone();
        assert_eq!(last, Some(Ok(vec![IpAddr::from([0, 0, 0, MAX_LOOKUPS_PER_NAME as u8])])));
    }
}
