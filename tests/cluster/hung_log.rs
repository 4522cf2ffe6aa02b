//! A log pipe that nobody reads.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

use nix::libc::O_NONBLOCK;
use nix::sys::stat::Mode;

use crate::support::*;

/// Sends both of the member's streams to a pipe that is already full, and gives its other end.
fn full_pipe(member: &mut Member) -> File {
    let path = member.home.join("pipe");
    nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
    let mut pipe = File::options().read(true).write(true).custom_flags(O_NONBLOCK).open(path).unwrap();
    while pipe.write(&[b'\n'; 4096]).is_ok() {}
    member.prelude = "exec >pipe 2>&1".into();
    pipe
}

#[test]
fn a_full_pipe_stops_neither_etcd_nor_probes_and_the_loss_is_reported() {
    let mut cluster = Cluster::plain(1);
    let mut pipe = full_pipe(&mut cluster[0]);
    // More than every buffer on the way holds.
    cluster[0].wrap_etcd(r#"case "$*" in *--config-file*) seq 200000 >&2; seq 200000;; esac"#);
    cluster.set("ETCD_LOG_OUTPUTS", "stderr,stdout").with_http().form(1);
    cluster.put(0, "key", "value");
    until("it is ready", || cluster[0].fetch("/readyz").0 == 200);

    let mut log = Vec::new();
    until("the loss is reported", || {
        let _until_it_is_empty = pipe.read_to_end(&mut log);
        String::from_utf8_lossy(&log).contains("lines were dropped")
    });
    assert!(String::from_utf8_lossy(&log).contains("Validating settings"));
}

#[test]
fn with_a_full_pipe_a_stop_keeps_its_timeout() {
    let mut cluster = Cluster::plain(1);
    let _pipe = full_pipe(&mut cluster[0]);
    cluster.set("ETCD_INIT_STOP_TIMEOUT", "1s").with_http().form(1);
    freeze(cluster[0].etcd_pid());
    assert_eq!(cluster[0].fetch("/livez").0, 503);
    cluster[0].stop(SIGTERM);
}

#[test]
fn with_a_full_pipe_bad_settings_still_exit() {
    let mut cluster = Cluster::plain(1);
    let _pipe = full_pipe(&mut cluster[0]);
    assert_eq!(cluster[0].set("ETCD_HEARTBEAT_INTERVAL", "soon").start().exit_code(), 1);
}
