//! Versions of etcd 3, and of its data.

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

    /// As `3.5`.
    pub fn minor_version(self) -> String {
        format!("3.{}", self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}.{}", self.minor, self.patch)
    }
}

/// What a db says of the etcd that it is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataVersion {
    /// The lowest version among the members. `None` until all the first members have been up.
    pub cluster: Option<Version>,
    /// From 3.6 on. It follows the cluster's version, up and down.
    pub storage: Option<Version>,
}

impl DataVersion {
    pub fn newest(self) -> Option<Version> {
        self.cluster.max(self.storage)
    }

    /// Before 3.6, etcd knows of no storage version, and runs on whatever a later one has left there.
    pub fn as_read_by(self, binary: Version) -> Option<Version> {
        if binary.minor < 6 { self.cluster.or(self.storage) } else { self.newest() }
    }

    /// True of what came before storage versions. The binary then need not be asked for its own.
    pub fn is_restored_by_any_etcd(self) -> bool {
        self.obstacle_to_restore(Version::OLDEST).is_none()
    }

    /// Why `binary` must not restore this db. It may restore one of any earlier version, and 3.4 one of 3.5.
    pub fn obstacle_to_restore(self, binary: Version) -> Option<String> {
        let data = self.as_read_by(binary).filter(|data| data.minor > binary.minor.max(5))?;
        Some(format!("it is of etcd {}, and the binary is {binary}", data.minor_version()))
    }
}
