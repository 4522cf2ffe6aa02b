//! Processes, as `/proc` shows them.

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::until;

/// Of a process or a thread, counted from the field after its name.
fn stat_field(directory: impl AsRef<Path>, index: usize) -> Option<String> {
    let stat = fs::read_to_string(directory.as_ref().join("stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(index).map(str::to_owned)
}

pub fn children_of(parent: Pid) -> Vec<Pid> {
    let is_child = |pid: &i32| stat_field(format!("/proc/{pid}"), 1) == Some(parent.to_string());
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_child).map(Pid::from_raw).collect()
}

/// SIGSTOP goes to one thread. Until that one gets a core, the others go on answering.
#[track_caller]
pub fn freeze(pid: Pid) {
    kill(pid, Signal::SIGSTOP).unwrap();
    until("every thread has stopped", || {
        let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads.all(|thread| stat_field(thread.unwrap().path(), 0).as_deref() == Some("T"))
    });
}

/// A line of `/proc/PID/status`, such as `VmRSS:`.
pub fn memory_mib(pid: Pid, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0))
}
