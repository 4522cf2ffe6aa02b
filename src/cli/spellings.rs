//! Rewrites the command lines of other images as this program's own.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::process::on_path;

const SCRIPTS_DIR: &str = "/opt/bitnami/scripts/etcd";
const ENTRYPOINT: &str = "entrypoint.sh";
const RUN: &str = "run.sh";
const SCRIPTS: [(&str, &[&str]); 7] = [
    (ENTRYPOINT, &[]),
    (RUN, &["run", "--"]),
    ("setup.sh", &["setup"]),
    ("healthcheck.sh", &["health", "ready"]),
    ("prestop.sh", &["prestop"]),
    ("preupgrade.sh", &["preupgrade"]),
    ("snapshot.sh", &["snapshot", "save"]),
];

/// How the command was given.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Own,
    /// `etcd FLAGS`, as in etcd's own image.
    Etcd,
    /// As one of Bitnami's scripts.
    Script,
}

pub fn normalise(words: Vec<OsString>) -> (Vec<OsString>, Spelling) {
    let mut words = words.into_iter().peekable();
    // Through a link, the program's own name is the script's.
    let mut script = words.next().as_deref().and_then(script_named);
    while script.is_none_or(|(name, _)| name == ENTRYPOINT) {
        words.next_if(|word| word == "--");
        script = words.next_if(|word| stands_for_this_program(word)).as_deref().and_then(script_named);
        if script.is_none() {
            break;
        }
    }
    let rest: Vec<_> = words.collect();
    let (command, rest, spelling): (&[&str], &[OsString], _) = match script {
        Some((RUN, _)) if rest.iter().any(asks_for_text) => (&["etcd"], &rest, Spelling::Script),
        Some((RUN, command)) => (command, &rest, Spelling::Script),
        // The other scripts take no arguments, and ignore any.
        Some((_, command)) => (command, &[], Spelling::Script),
        None if rest.iter().any(asks_for_text) => (&[], &rest, Spelling::Own),
        // `etcd grpc-proxy` and `etcd gateway` are no members.
        None if rest.first().is_some_and(|word| is_named(word, "etcd")) && rest.get(1).is_none_or(is_flag) => {
            (&["run", "--"], &rest[1..], Spelling::Etcd)
        }
        None if rest.first().is_some_and(is_flag) => (&["run", "--"], &rest, Spelling::Own),
        None => (&[], &rest, Spelling::Own),
    };
    (["etcd-init"].iter().chain(command).map(OsString::from).chain(rest.iter().cloned()).collect(), spelling)
}

fn asks_for_text(word: &OsString) -> bool {
    ["-h", "-help", "--help", "-V", "-version", "--version"].iter().any(|flag| word == flag)
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn is_named(word: &OsStr, name: &str) -> bool {
    Path::new(word).file_name().is_some_and(|found| found == name)
}

fn script_named(word: &OsStr) -> Option<(&'static str, &'static [&'static str])> {
    SCRIPTS.into_iter().find(|(name, _)| is_named(word, name))
}

/// A script of the user's that has such a name, or is mounted over ours, runs as it is.
fn stands_for_this_program(word: &OsStr) -> bool {
    if script_named(word).is_none() {
        return false;
    }
    let is_bare = Path::new(word).components().count() == 1;
    let path = if is_bare { on_path(word) } else { Some(word.into()) };
    let Some(file) = path.and_then(|path| File::open(path).ok()) else {
        return is_bare || (Path::new(word).starts_with(SCRIPTS_DIR) && !Path::new(word).exists());
    };
    let inode = |found: std::io::Result<std::fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    let mut start = Vec::new();
    let _unreadable_is_not_ours = (&file).take(256).read_to_end(&mut start);
    let start = String::from_utf8_lossy(&start);
    let interpreter = start.lines().next().and_then(|line| line.strip_prefix("#!"));
    interpreter.is_some_and(|path| is_named(path.trim().as_ref(), "etcd-init"))
        || inode(file.metadata()) == inode(std::fs::metadata("/proc/self/exe"))
}
