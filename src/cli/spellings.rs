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

/// One of Bitnami's scripts, and the command that does its job.
#[derive(Clone, Copy)]
struct Script {
    name: &'static str,
    command: &'static [&'static str],
}

const SCRIPTS: [Script; 7] = [
    Script { name: ENTRYPOINT, command: &[] },
    Script { name: RUN, command: &["run", "--"] },
    Script { name: "setup.sh", command: &["setup"] },
    Script { name: "healthcheck.sh", command: &["health", "ready"] },
    Script { name: "prestop.sh", command: &["prestop"] },
    Script { name: "preupgrade.sh", command: &["preupgrade"] },
    Script { name: "snapshot.sh", command: &["snapshot", "save"] },
];

/// How the command was given.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Native,
    /// `etcd FLAGS`, as in etcd's own image.
    Etcd,
    /// As one of Bitnami's scripts.
    Script,
}

pub struct CommandLine {
    pub words: Vec<OsString>,
    pub spelling: Spelling,
}

impl CommandLine {
    fn new(command: &[&str], arguments: &[OsString], spelling: Spelling) -> Self {
        let start = ["etcd-init"].iter().chain(command).map(OsString::from);
        Self { words: start.chain(arguments.iter().cloned()).collect(), spelling }
    }
}

pub fn normalise(words: Vec<OsString>) -> CommandLine {
    let mut words = words.into_iter().peekable();
    // Through a link, the program's own name is the script's.
    let mut script = words.next().as_deref().and_then(script_named);
    while script.is_none_or(|script| script.name == ENTRYPOINT) {
        words.next_if(|word| word == "--");
        script = words.next_if(|word| stands_for_this_program(word)).as_deref().and_then(script_named);
        if script.is_none() {
            break;
        }
    }
    let rest: Vec<_> = words.collect();
    match script {
        Some(Script { name: RUN, .. }) if rest.iter().any(asks_for_text) => {
            CommandLine::new(&["etcd"], &rest, Spelling::Script)
        }
        Some(Script { name: RUN, command }) => CommandLine::new(command, &rest, Spelling::Script),
        // The other scripts take no arguments, and ignore any.
        Some(Script { command, .. }) => CommandLine::new(command, &[], Spelling::Script),
        None if rest.iter().any(asks_for_text) => CommandLine::new(&[], &rest, Spelling::Native),
        // `etcd grpc-proxy` and `etcd gateway` are no members.
        None if rest.first().is_some_and(|word| is_named(word, "etcd")) && rest.get(1).is_none_or(is_flag) => {
            CommandLine::new(&["run", "--"], &rest[1..], Spelling::Etcd)
        }
        None if rest.first().is_some_and(is_flag) => CommandLine::new(&["run", "--"], &rest, Spelling::Native),
        None => CommandLine::new(&[], &rest, Spelling::Native),
    }
}

fn asks_for_text(word: &OsString) -> bool {
    ["-h", "-help", "--help", "-V", "-version", "--version"].iter().any(|flag| word == flag)
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn is_named(word: &OsStr, name: &str) -> bool {
    Path::new(word).file_name().is_some_and(|file_name| file_name == name)
}

fn script_named(word: &OsStr) -> Option<Script> {
    SCRIPTS.into_iter().find(|script| is_named(word, script.name))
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
    has_this_interpreter(&file) || is_this_binary(&file)
}

fn has_this_interpreter(file: &File) -> bool {
    let mut start = Vec::new();
    let _unreadable_is_not_ours = file.take(256).read_to_end(&mut start);
    let start = String::from_utf8_lossy(&start);
    let interpreter = start.lines().next().and_then(|line| line.strip_prefix("#!"));
    interpreter.is_some_and(|path| is_named(path.trim().as_ref(), "etcd-init"))
}

fn is_this_binary(file: &File) -> bool {
    let inode = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    file.metadata().ok().map(inode) == std::fs::metadata("/proc/self/exe").ok().map(inode)
}
