//! Real members for tests and benchmarks: each init is PID 1 of its own namespace.
#![allow(dead_code, unused_imports, reason = "each test and benchmark program uses a part of this")]

mod client;
mod cluster;
mod disk;
mod etcds;
mod isolation;
mod kubernetes;
mod member;
mod pki;
mod process;
mod proxy;
mod rolling;
mod s3;
mod throttle;
mod writer;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use client::{Access, Entry, block_on, http};
pub use cluster::{CLIENT_PORT, Cluster, PASSWORD, PEER_PORT, Security};
pub use disk::{DISK_BYTES, Disk, Frozen};
pub use etcds::{at_least_3_5, etcd_3, etcd_tool, has_flag, main_etcd, minor_of};
pub use isolation::in_own_network;
pub use kubernetes::ApiServer;
pub use member::{Hang, Member, Ran};
pub use nix::sys::signal::Signal::{self, SIGKILL, SIGTERM};
pub use pki::Authority;
pub use process::{children_of, freeze, memory_mib};
pub use proxy::{Proxy, drop_one_call};
pub use rolling::formed_on;
pub use s3::S3;
pub use throttle::Throttle;
pub use writer::{Write, Writer};

pub const INIT: &str = env!("CARGO_BIN_EXE_etcd-init");
pub const HTTP_PORT: u16 = 12381;
/// Every certificate also names `<member>.DOMAIN`.
pub const DOMAIN: &str = "set.test";

/// A benchmark times what it waits for.
const LONGEST_PAUSE: Duration =
    Duration::from_millis(if matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"cluster") { 400 } else { 10 });

/// What members run: a soak and a benchmark name a release build.
pub fn init_under_test() -> PathBuf {
    std::env::var_os("ETCD_INIT_UNDER_TEST").map_or(INIT.into(), PathBuf::from)
}

/// Generous, since it only bounds how long a failure takes to show.
fn deadline() -> Duration {
    Duration::from_secs(std::env::var("TEST_DEADLINE_SECONDS").map_or(90, |seconds| seconds.parse().unwrap()))
}

pub fn tool(name: &str) -> PathBuf {
    fetched(&format!("bin/{name}"))
}

fn fetched(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools").join(name);
    assert!(path.exists(), "{} is missing; run scripts/test, which fetches it", path.display());
    path
}

/// Polls until `attempt` succeeds, and fails with its last error at the deadline.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        let tried = Instant::now();
        match attempt() {
            Ok(value) => return value,
            Err(error) if started.elapsed() > deadline() => panic!("never happened: {what}: {error}"),
            // A costly attempt, on a busy machine, must leave the CPU to what it waits for.
            Err(_) => std::thread::sleep(
                (started.elapsed() / 50).max(tried.elapsed() * 4).clamp(Duration::from_millis(1), LONGEST_PAUSE),
            ),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or("it does not hold"));
}

#[allow(deprecated, reason = "the only provider that is built")]
fn install_crypto() {
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

pub fn copy_tree(from: &Path, to: &Path) {
    Ran::of(std::process::Command::new("cp").args(["-a", "--sparse=always"]).args([from, to])).succeeds();
}

/// Also from one disk to another.
pub fn move_tree(from: &Path, to: &Path) {
    Ran::of(std::process::Command::new("mv").arg("-T").args([from, to])).succeeds();
}

/// Replaces the bytes at the place that `find` picks.
pub fn patch(path: &Path, find: impl FnOnce(&[u8]) -> usize, with: &[u8]) {
    use std::os::unix::fs::FileExt;
    let at = find(&std::fs::read(path).unwrap());
    std::fs::File::options().write(true).open(path).unwrap().write_all_at(with, at as u64).unwrap();
}

/// Each place where `needle` starts.
pub fn places<'a>(bytes: &'a [u8], needle: &'a str) -> impl Iterator<Item = usize> + 'a {
    // A WAL file is mostly zeros that it has not reached yet.
    let used =
        bytes.chunks(4096).rposition(|page| *page != [0; 4096][..page.len()]).map_or(0, |page| (page + 1) * 4096);
    bytes[..used.min(bytes.len())]
        .windows(needle.len())
        .enumerate()
        .filter(move |(_, at)| *at == needle.as_bytes())
        .map(|(at, _)| at)
}

/// Every path under `root` with its size, mode and time: equal before and after means untouched.
pub fn listing(root: &Path) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    let Ok(found) = root.symlink_metadata() else { return Vec::new() };
    let mut lines =
        vec![format!("{} {} {:o} {}.{}", root.display(), found.len(), found.mode(), found.mtime(), found.mtime_nsec())];
    lines.extend(root.read_dir().into_iter().flatten().flat_map(|entry| listing(&entry.unwrap().path())));
    lines.sort();
    lines
}

/// Makes three tests of `$check`: on the main etcd, and on two old ones that have faults of their own.
#[macro_export]
macro_rules! on_each_version {
    ($($check:ident),+) => {$(
        mod $check {
            #[test]
            fn main_etcd() {
                super::$check($crate::support::main_etcd());
            }
            #[test]
            fn etcd_3_5_16() {
                super::$check("3.5.16");
            }
            #[test]
            fn etcd_3_4_23() {
                super::$check("3.4.23");
            }
        }
    )+};
}

/// Makes two tests of `$check`: plain, and with mutual TLS and a root password.
#[macro_export]
macro_rules! plain_and_secure {
    ($($check:ident),+) => {$(
        mod $check {
            #[test]
            fn plain() {
                super::$check($crate::support::Security::Plain);
            }
            #[test]
            fn secure() {
                super::$check($crate::support::Security::Full);
            }
        }
    )+};
}
