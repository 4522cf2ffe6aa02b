//! The builds of etcd that a run has. The scripts list them in `TEST_ETCDS`, one `VERSION=DIRECTORY` on each line.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::Ran;

static ETCDS: LazyLock<Vec<(String, PathBuf)>> = LazyLock::new(|| {
    let listed = std::env::var("TEST_ETCDS").expect("TEST_ETCDS is not set; run scripts/test, which fetches etcd");
    let pairs = listed.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(version, directory)| (version.to_owned(), directory.into())).collect()
});

/// The version that a test runs unless it is about another.
pub fn main_etcd() -> &'static str {
    &ETCDS[0].0
}

/// The main etcd, or 3.5 for a test that needs what 3.4 lacks: etcdutl, a log in JSON, or a later option.
pub fn at_least_3_5() -> &'static str {
    if minor_of(main_etcd()) < 5 { etcd_3(5) } else { main_etcd() }
}

/// The first build of that minor version.
#[track_caller]
pub fn etcd_3(minor: u16) -> &'static str {
    let found = ETCDS.iter().map(|(version, _)| version).find(|version| minor_of(version) == minor);
    found.unwrap_or_else(|| panic!("there is no etcd 3.{minor}; name a version or a directory in ETCD"))
}

pub fn minor_of(version: &str) -> u16 {
    version.split('.').nth(1).unwrap().parse().unwrap()
}

#[track_caller]
pub fn etcd_tool(version: &str, name: &str) -> PathBuf {
    let found = ETCDS.iter().find(|(listed, _)| listed == version).map(|(_, directory)| directory.join(name));
    found.filter(|path| path.exists()).unwrap_or_else(|| panic!("{name} {version} is missing; run scripts/test"))
}

/// Whether that etcd takes the flag. Its help also has some that it has dropped.
pub fn has_flag(version: &str, flag: &str) -> bool {
    let ran = Ran::of(Command::new(etcd_tool(version, "etcd")).args([&format!("--{flag}=0"), "--help"]));
    !ran.err.contains("flag provided but not defined")
}
