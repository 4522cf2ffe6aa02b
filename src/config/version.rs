//! An etcd 3.x version.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    pub const OLDEST: Self = Self::new(4, 0);
    pub const NEWEST: Self = Self::new(7, 0);

    pub const fn new(minor: u16, patch: u16) -> Self {
        Self { minor, patch }
    }

    /// Reads `3.5.30`, `v3.6.0-rc.1` or `3.5`.
    pub fn parse(text: &str) -> Option<Self> {
        let release = text.trim().trim_start_matches('v').split(['-', '+']).next()?;
        let mut numbers = release.strip_prefix("3.")?.split('.');
        let minor = numbers.next()?.parse().ok()?;
        let patch = numbers.next().map_or(Ok(0), str::parse).ok()?;
        Some(Self { minor, patch })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}.{}", self.minor, self.patch)
    }
}
