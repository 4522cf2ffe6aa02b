//! systemd's `Type=notify`. etcd's own notice comes before its cluster can serve, so it gets no socket.

use std::cell::Cell;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};
use std::{env, io};

use tracing::warn;

use super::Health;
use super::probe::{Probe, Verdict};
use crate::util::backoff::Backoff;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// The init asks for this again and again, so that a wait on purpose never times out and a hung init does.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const EXTENSION_INTERVAL: Duration = Duration::from_secs(2);
/// How often `STATUS=` follows the member once it has been ready.
const STATUS_POLL_INTERVAL: Duration = Duration::from_secs(10);

pub struct Notifier {
    socket: UnixDatagram,
    address: SocketAddr,
    watchdog: Option<Duration>,
    is_stopping: Cell<bool>,
}

impl Notifier {
    pub fn from_environment() -> Option<Self> {
        let path = env::var_os("NOTIFY_SOCKET").filter(|path| !path.is_empty())?;
        let address = match path.as_bytes().strip_prefix(b"@") {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(&path),
        };
        match address.and_then(Self::new) {
            Ok(notifier) => Some(notifier),
            Err(error) => {
                warn!("NOTIFY_SOCKET={path:?}: {error}; systemd is told nothing");
                None
            }
        }
    }

    fn new(address: SocketAddr) -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, address, watchdog: watchdog_timeout(), is_stopping: Cell::new(false) })
    }

    /// Says whether the message left.
    fn send(&self, lines: &str) -> bool {
        let sent = self.socket.send_to_addr(lines.as_bytes(), &self.address);
        if let Err(error) = &sent {
            tracing::debug!("NOTIFY_SOCKET: {error}");
        }
        sent.is_ok()
    }

    pub fn stopping(&self) {
        self.is_stopping.set(true);
        self.send("STOPPING=1\nSTATUS=Stopping");
    }

    pub(super) async fn report(&self, health: &Health) {
        tokio::join!(self.report_readiness(health), self.feed_watchdog(health));
    }

    async fn report_readiness(&self, health: &Health) {
        let mut backoff = Backoff::default();
        let mut last_status = String::new();
        let mut extended_at = None::<Instant>;
        let mut was_ready = false;
        loop {
            let verdict = Probe::Ready.assess(health, PROBE_TIMEOUT).await;
            if self.is_stopping.get() {
                return;
            }
            let status = status_line(&verdict);
            if verdict.is_ok() && !was_ready {
                was_ready = self.send(&format!("READY=1\n{status}"));
            } else if !was_ready
                && (status != last_status || extended_at.is_none_or(|at| at.elapsed() > EXTENSION_INTERVAL))
            {
                self.send(&format!("{status}\nEXTEND_TIMEOUT_USEC={}", START_TIMEOUT.as_micros()));
                extended_at = Some(Instant::now());
            } else if status != last_status {
                self.send(&status);
            }
            if status != last_status {
                backoff.reset();
            }
            last_status = status;
            if was_ready && verdict.is_ok() {
                tokio::time::sleep(STATUS_POLL_INTERVAL).await
            } else {
                backoff.wait().await
            }
        }
    }

    /// It follows liveness, so lost quorum never gets a member restarted.
    async fn feed_watchdog(&self, health: &Health) {
        let Some(period) = self.watchdog.map(|limit| limit / 3) else { return };
        loop {
            if Probe::Live.assess(health, period.min(PROBE_TIMEOUT)).await.is_ok() {
                self.send("WATCHDOG=1");
            }
            tokio::time::sleep(period).await;
        }
    }
}

fn watchdog_timeout() -> Option<Duration> {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
    number("WATCHDOG_USEC").filter(|micros| is_ours && *micros > 0).map(Duration::from_micros)
}

fn status_line(verdict: &Verdict) -> String {
    let status = match verdict {
        Ok(None) => "Ready".to_owned(),
        Ok(Some(note)) => format!("Ready, but {note}"),
        Err(cause) => format!("Not ready: {cause}"),
    };
    // A reason can quote a peer, and a line of its own would be a command.
    format!("STATUS={}", status.replace(char::is_control, " "))
}
