//! `Type=notify`, on a real socket.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Arc, Mutex};

use nix::sys::signal::kill;

use crate::support::*;

/// Every line that arrived. A `READY=1` is followed by what was true at that moment.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<String>>>);

const READY: &str = "READY=1";
const TRUE_AT_READY: &str = "version decided, and a write succeeds";

impl Heard {
    /// Odd members get an abstract socket.
    fn listen(cluster: &mut Cluster, index: usize) -> Self {
        let path = cluster.path(&format!("notify-{index}")).display().to_string();
        let (address, value) = match index % 2 {
            0 => (SocketAddr::from_pathname(&path), path.clone()),
            _ => (SocketAddr::from_abstract_name(&path), format!("@{path}")),
        };
        let socket = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        cluster[index].set("NOTIFY_SOCKET", value);
        let (heard, access, url) = (Self::default(), cluster.access.clone(), cluster[index].client_url().to_owned());
        let lines = heard.0.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length) = socket.recv(&mut buffer) {
                let mut new: Vec<_> = String::from_utf8_lossy(&buffer[..length]).lines().map(str::to_owned).collect();
                if new.iter().any(|line| line == READY) {
                    let (version, write) = (http(&url, "GET /version", ""), access.put(&url, "at-ready", ""));
                    let is_true =
                        version.as_ref().is_ok_and(|(_, body)| !body.contains("not_decided")) && write.is_ok();
                    new.push(if is_true { TRUE_AT_READY.to_owned() } else { format!("{version:?} {write:?}") });
                }
                lines.lock().unwrap().extend(new);
            }
        });
        heard
    }

    fn count(&self, words: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|line| line.contains(words)).count()
    }

    #[track_caller]
    fn hears(&self, words: &str) {
        let before = self.count(words);
        until(words, || self.count(words) > before);
    }

    #[track_caller]
    fn was_ready_once(&self) {
        until(READY, || self.count(READY) > 0);
        assert_eq!([self.count(READY), self.count(TRUE_AT_READY)], [1, 1], "{:?}", self.0.lock().unwrap().clone());
    }
}

crate::on_each_version!(ready_is_sent_once_and_only_when_true);

fn ready_is_sent_once_and_only_when_true(version: &str) {
    let mut cluster = Cluster::new(3, version, Security::Password);
    let heard = [0, 1, 2].map(|index| Heard::listen(&mut cluster, index));
    cluster[0]
        .wrap_etcd("env | grep -q 'NOTIFY_SOCKET\\|WATCHDOG' && touch \"$0.leaked\"")
        .set("WATCHDOG_USEC", "600000")
        .start();
    until("it says why it waits", || heard[0].count("STATUS=Not ready: the init waits: no answer from m-1") > 0);
    heard[0].hears("EXTEND_TIMEOUT_USEC=");
    heard[0].hears("WATCHDOG=1");
    assert_eq!(heard[0].count(READY), 0);
    let ids = cluster.start(1..3).settles(0..3);
    heard.iter().for_each(Heard::was_ready_once);

    let leader = cluster.leader(3);
    cluster[leader].run(&["etcdctl", "move-leader", &format!("{:x}", ids[&cluster[(leader + 1) % 3].name])]).succeeds();
    for index in 1..3 {
        cluster[index].stop(SIGTERM);
        until("it says that it stops", || heard[index].count("STOPPING=1") == 1);
    }
    heard[0].hears("STATUS=Not ready: no quorum");
    heard[0].hears("WATCHDOG=1");
    let before = heard[0].count("STATUS=Ready");
    cluster[0].run(&["reset", "--without", "m-1", "m-2", "--yes"]).succeeds();
    until("it is ready again", || heard[0].count("STATUS=Ready") > before);
    heard.iter().for_each(Heard::was_ready_once);
    assert!(!cluster[0].home.join("wrapper.leaked").exists());
}

#[test]
fn a_restart_is_ready_only_with_quorum_and_a_frozen_etcd_starves_the_watchdog() {
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    let heard = [0, 1].map(|index| Heard::listen(cluster.stop(index..index + 1, SIGKILL), index));
    cluster.stop(2..3, SIGKILL)[0].set("WATCHDOG_USEC", "600000").start();
    heard[0].hears("STATUS=Not ready: no quorum");
    assert_eq!(heard[0].count(READY), 0);
    cluster.start(1..2);
    heard.iter().for_each(Heard::was_ready_once);

    freeze(cluster[0].etcd_pid());
    // Each of these takes longer than the watchdog's period.
    let wait = || drop(cluster[0].run(&["health", "live", "--timeout", "1s"]).fails_saying(&["not live"]));
    wait();
    let fed = heard[0].count("WATCHDOG=1");
    wait();
    assert_eq!(heard[0].count("WATCHDOG=1"), fed);
    kill(cluster[0].etcd_pid(), Signal::SIGCONT).unwrap();
    heard[0].hears("WATCHDOG=1");
}

#[test]
fn the_unit_passes_systemds_own_check() {
    let mut cluster = Cluster::plain(1);
    cluster[0].prelude = format!(
        "mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /usr/local/bin; ln -s {INIT} /usr/local/bin/etcd-init"
    );
    let unit = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/etcd-init.service");
    let ran = Ran::of(cluster[0].in_namespace("systemd-analyze").args(["verify", unit])).succeeds();
    assert!(!ran.err.contains("etcd-init.service"), "{}", ran.err);
}
