//! The URLs that etcd listens on and advertises: a scheme, a host and a port.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
    Unix,
    Unixs,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub scheme: Scheme,
    /// Without brackets. For a socket, its whole path.
    pub host: String,
    pub port: u16,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, String> {
        let bad = |why: &str| format!("{text:?} {why}; write it like http://host:2379");
        let (scheme, rest) = text.split_once("://").ok_or_else(|| bad("has no scheme"))?;
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            "unix" => Scheme::Unix,
            "unixs" => Scheme::Unixs,
            _ => return Err(bad("has a scheme other than http, https, unix or unixs")),
        };
        if matches!(scheme, Scheme::Unix | Scheme::Unixs) && !rest.is_empty() {
            return Ok(Self { scheme, host: rest.to_owned(), port: 0 });
        }
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '?', '#']) {
            return Err(bad("has a path"));
        }
        let (host, port) =
            authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).ok_or_else(|| bad("has no port"))?;
        let port = port.parse().map_err(|_| bad("has a port outside 0 to 65535"))?;
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) if is_ipv6(address) => address,
            Some(_) => return Err(bad("has a bad IPv6 address")),
            None if host.contains(':') => return Err(bad("needs [brackets] around its IPv6 address")),
            None if !host.is_empty() && host.chars().all(is_host_character) => host,
            None => return Err(bad("has a bad host name")),
        };
        Ok(Self { scheme, host: host.to_owned(), port })
    }

    /// A unix socket, plain or with TLS.
    pub fn socket(scheme: Scheme, path: impl fmt::Display) -> Self {
        Self { scheme, host: path.to_string(), port: 0 }
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.scheme, Scheme::Https | Scheme::Unixs)
    }

    pub fn is_socket(&self) -> bool {
        matches!(self.scheme, Scheme::Unix | Scheme::Unixs)
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    pub fn with_host(&self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..*self }
    }

    /// Where a process on this machine reaches a listener.
    pub fn dialable(&self) -> Self {
        match self.ip() {
            Some(IpAddr::V4(ip)) if ip.is_unspecified() => self.with_host("127.0.0.1"),
            Some(IpAddr::V6(ip)) if ip.is_unspecified() => self.with_host("::1"),
            _ => self.clone(),
        }
    }

    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

fn is_ipv6(address: &str) -> bool {
    let without_zone = address.split('%').next().unwrap_or(address);
    without_zone.parse::<Ipv6Addr>().is_ok()
}

fn is_host_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '.' | '-' | '_')
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            Scheme::Http => write!(f, "http://{}", self.authority()),
            Scheme::Https => write!(f, "https://{}", self.authority()),
            Scheme::Unix => write!(f, "unix://{}", self.host),
            Scheme::Unixs => write!(f, "unixs://{}", self.host),
        }
    }
}

pub fn strings(urls: &[Url]) -> Vec<String> {
    urls.iter().map(Url::to_string).collect()
}

/// Whether any URL of one list has the host and port of one in the other. The scheme plays no part: a member that
/// moves to TLS is the same member.
pub fn share_address(these: &[String], those: &[String]) -> bool {
    fn address(url: &str) -> &str {
        url.split_once("://").map_or(url, |(_, address)| address)
    }
    these.iter().any(|this| those.iter().any(|that| address(this).eq_ignore_ascii_case(address(that))))
}
