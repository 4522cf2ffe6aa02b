//! What etcd's log lines mean. These are the only tables that read them.

use std::fmt;

/// A line's message lies within this, in every format.
const HEAD_BYTES: usize = 256;
const MAX_FATAL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LogEvent {
    /// Every etcd logs this at the info level before it serves.
    LeaderElected,
    /// The members, the leader, the alarms or the db's size may have changed.
    Changed,
    /// Raft has stopped, and its log and db are closed.
    DataClosed,
    Snapshot(SnapshotStage),
}

/// How far etcd is with a raft snapshot from its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotStage {
    Receiving,
    Applying,
    Applied,
}

const EVENTS: &[(&str, LogEvent)] = &[
    ("elected leader", LogEvent::LeaderElected),
    ("changed leader", LogEvent::Changed),
    ("lost leader", LogEvent::Changed),
    ("added member", LogEvent::Changed),
    ("removed member", LogEvent::Changed),
    ("promote member", LogEvent::Changed),
    ("TCP streaming connection", LogEvent::Changed),
    ("alarm raised", LogEvent::Changed),
    ("raised by peer", LogEvent::Changed),
    ("finished scheduled compaction", LogEvent::Changed),
    ("stopping serving peer traffic", LogEvent::DataClosed),
    ("receiving database snapshot", LogEvent::Snapshot(SnapshotStage::Receiving)),
    ("applying snapshot", LogEvent::Snapshot(SnapshotStage::Applying)),
    ("applied snapshot", LogEvent::Snapshot(SnapshotStage::Applied)),
    ("finished applying incoming snapshot", LogEvent::Snapshot(SnapshotStage::Applied)),
];

/// Why etcd says that it died. An exit status never tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FatalCause {
    DiskFull,
    PermissionDenied,
    /// Another fault of the machine, and so not of the data.
    Machine,
    /// The leader knows of entries that this member acknowledged and no longer has.
    RolledBack,
    /// Damage that reading the files' structure does not show.
    Damage,
    /// The log is a learner's, or ends in this member's removal.
    NotAVoter,
    /// The data, or the cluster, is for another version of etcd.
    Version,
    #[default]
    Unknown,
}

/// The first row that fits counts, so that a fault of the machine is never taken for damage.
const FATAL_CAUSES: &[(&str, FatalCause)] = &[
    ("no space left", FatalCause::DiskFull),
    ("disk quota exceeded", FatalCause::DiskFull),
    ("permission denied", FatalCause::PermissionDenied),
    ("read-only file system", FatalCause::Machine),
    ("input/output error", FatalCause::Machine),
    ("too many open files", FatalCause::Machine),
    ("cannot allocate memory", FatalCause::Machine),
    ("out of memory", FatalCause::Machine),
    ("address already in use", FatalCause::Machine),
    ("Was the raft log corrupted, truncated, or lost?", FatalCause::RolledBack),
    ("unmarshal mvccpb.KeyValue", FatalCause::Damage),
    ("cannot unmarshal event", FatalCause::Damage),
    ("failed to get all reachable pages", FatalCause::Damage),
    ("wal: file not found", FatalCause::Damage),
    ("wal: snapshot not found", FatalCause::Damage),
    ("wal: snapshot mismatch", FatalCause::Damage),
    ("wal: conflicting metadata found", FatalCause::Damage),
    // The WAL has a gap that no raft snapshot bridges. Without the prefix, Go's runtime says this of any bug.
    ("wal: slice bounds out of range", FatalCause::Damage),
    ("removed all voters", FatalCause::NotAVoter),
    ("permanently removed", FatalCause::NotAVoter),
    ("invalid downgrade", FatalCause::Version),
    ("cluster cannot be downgraded", FatalCause::Version),
    ("incompatible with current running cluster", FatalCause::Version),
    (r#".0\" is not supported"#, FatalCause::Version),
    ("disallowed custom content in v2store", FatalCause::Version),
    ("illegal v2store content", FatalCause::Version),
    ("disallowed v2 WAL", FatalCause::Version),
    // These are how 3.7 takes a request of the v2 API, and 3.6 the promotions that 3.5 did not store.
    ("unmarshal should never fail", FatalCause::Version),
    ("not implemented apply", FatalCause::Version),
    ("too many learner members", FatalCause::Version),
];

/// The default, with no text, stands for an etcd that logged nothing fatal.
#[derive(Clone, Debug, Default)]
pub struct FatalMessage {
    pub text: String,
    pub cause: FatalCause,
}

impl LogEvent {
    pub(super) fn in_line(line: &[u8]) -> Option<Self> {
        let head = String::from_utf8_lossy(&line[..line.len().min(HEAD_BYTES)]);
        EVENTS.iter().find(|(words, _)| head.contains(words)).map(|(_, event)| *event)
    }
}

impl FatalCause {
    pub fn blames_the_machine(self) -> bool {
        matches!(self, Self::DiskFull | Self::PermissionDenied | Self::Machine)
    }
}

impl FatalMessage {
    pub(super) fn in_line(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(&line[..line.len().min(MAX_FATAL_BYTES)]);
        is_fatal(&line).then(|| Self::of(&line))
    }

    /// From all that a tool or a temporary etcd wrote: its first fatal line, or else its last line.
    pub fn in_output(output: &str) -> Self {
        output.lines().find(|line| is_fatal(line)).or(output.lines().last()).map(Self::of).unwrap_or_default()
    }

    pub fn version_refusal(&self) -> Option<String> {
        (self.cause == FatalCause::Version).then(|| self.text.clone())
    }

    fn of(line: &str) -> Self {
        let text = summarize(line);
        let cause = FATAL_CAUSES.iter().find(|(words, _)| text.contains(words)).map(|(_, cause)| *cause);
        Self { text, cause: cause.unwrap_or_default() }
    }
}

impl fmt::Display for FatalMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Knows zap's two formats, etcd 3.4's own, the Go runtime's and etcdutl's. Only the start of a line counts: the rest
/// may quote a user's key.
fn is_fatal(line: &str) -> bool {
    const STARTS: [&str; 5] = [r#"{"level":"fatal""#, r#"{"level":"panic""#, "panic: ", "fatal error: ", "Error: "];
    let word_after_time = line.split(['\t', ' ']).find(|word| !word.starts_with(|first: char| first.is_ascii_digit()));
    STARTS.iter().any(|start| line.starts_with(start)) || matches!(word_after_time, Some("fatal" | "panic" | "C"))
}

/// The message and the cause in a JSON line, which may have been cut short, or else the whole line. From 3.6 on, etcd
/// catches a panic while it applies an entry, and logs that in a field.
fn summarize(line: &str) -> String {
    let field = |name: &str| {
        let (_before, from_value) = line.split_once(&format!(r#""{name}":""#))?;
        from_value.split_once(r#"",""#).map(|(value, _after)| value).or(from_value.trim_end().strip_suffix(r#""}"#))
    };
    match (field("msg"), field("error").or_else(|| field("panic"))) {
        (Some(message), Some(cause)) => format!("{message}: {cause}"),
        (Some(message), None) => message.to_owned(),
        _ => line.trim().to_owned(),
    }
}
