//! Gets the init a copy of etcd's log, wherever the user sends it.
//!
//! Reading a log file back would not do: on a full disk, the line that says so never gets there. etcd writes nothing
//! else to standard output, and takes that beside any file, rotated or not. So the copy goes there.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::config::Options;

const OPTION: &str = "log-outputs";

/// Whom etcd's standard output is for.
pub(super) enum Stdout {
    Unused,
    ForTheUser,
    ForTheInit,
}

pub(super) fn make_audible(options: &mut Options) -> Stdout {
    let listed = options.get(OPTION).and_then(|entry| entry.value.as_array());
    let outputs: Vec<_> = listed.into_iter().flatten().filter_map(Value::as_str).collect();
    let has = |name| outputs.contains(&name);
    // etcd takes neither `default` nor the journal beside another output.
    if outputs.is_empty() || has("default") || has("systemd/journal") {
        return Stdout::Unused;
    }
    // etcd drops every other output beside this one.
    if has("/dev/null") {
        options.set(OPTION, vec!["stdout"]);
        options.remove("enable-log-rotation");
        return Stdout::ForTheInit;
    }
    if has("stderr") {
        return Stdout::Unused;
    }
    let (streams, mut files): (Vec<_>, Vec<_>) =
        outputs.into_iter().map(str::to_owned).partition(|output| is_stdout(output));
    if files.is_empty() {
        // etcd refuses to rotate a stream.
        options.remove("enable-log-rotation");
    }
    files.push("stdout".to_owned());
    options.set(OPTION, files);
    if streams.is_empty() { Stdout::ForTheInit } else { Stdout::ForTheUser }
}

/// A path can lead there too, as `/dev/stdout` or a link to it does.
fn is_stdout(output: &str) -> bool {
    let inode = |path: &str| std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    output == "stdout" || inode(output).is_some_and(|file| Some(file) == inode("/proc/self/fd/1"))
}
