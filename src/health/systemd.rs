//! systemd's `Type=notify`. etcd's own notice comes before its cluster can serve, so it gets no socket.

use std::cell::Cell;
use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use tracing::warn;

use super::Probe;
use crate::context::Context;
use crate::util::backoff::Backoff;

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// Asked for again and again, so that a wait on purpose never times out and a hung init does.
const EXTENSION: Duration = Duration::from_secs(60);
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
        let number = |name| env::var(name).ok()?.parse::<u64>().ok();
        let is_ours = number("WATCHDOG_PID").is_none_or(|pid| pid == u64::from(std::process::id()));
        let watchdog = number("WATCHDOG_USEC").filter(|micros| is_ours && *micros > 0).map(Duration::from_micros);
        let made = address.and_then(|address| {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true).map(|()| Self { socket, address, watchdog, is_stopping: Cell::new(false) })
        });
        made.inspect_err(|error| warn!("NOTIFY_SOCKET={path:?}: {error}; systemd is told nothing")).ok()
    }

    fn send(&self, lines: &str) -> bool {
        self.socket
            .send_to_addr(lines.as_bytes(), &self.address)
            .inspect_err(|error| tracing::debug!("NOTIFY_SOCKET: {error}"))
            .is_ok()
    }

    pub fn stopping(&self) {
        self.is_stopping.set(true);
        self.send("STOPPING=1\nSTATUS=Stopping");
    }

    pub(super) async fn report(&self, context: &Context) {
        tokio::join!(self.report_readiness(context), self.feed_watchdog(context));
    }

    async fn report_readiness(&self, context: &Context) {
        let (mut backoff, mut said, mut extended) = (Backoff::default(), String::new(), None::<Instant>);
        let mut was_ready = false;
        loop {
            let verdict = Probe::Ready.assess(context, PROBE_TIMEOUT).await;
            if self.is_stopping.get() {
                return;
            }
            let status = match &verdict {
                Ok(None) => "Ready".to_owned(),
                Ok(Some(note)) => format!("Ready, but {note}"),
                Err(cause) => format!("Not ready: {cause}"),
            };
            // A reason can quote a peer, and a line of its own would be a command.
            let status = format!("STATUS={}", status.replace(char::is_control, " "));
            if verdict.is_ok() && !was_ready {
                was_ready = self.send(&format!("READY=1\n{status}"));
            } else if !was_ready && (status != said || extended.is_none_or(|at| at.elapsed() > Duration::from_secs(2)))
            {
                self.send(&format!("{status}\nEXTEND_TIMEOUT_USEC={}", EXTENSION.as_micros()));
                extended = Some(Instant::now());
            } else if status != said {
                self.send(&status);
            }
            if status != said {
                backoff.reset();
            }
            said = status;
            if was_ready && verdict.is_ok() {
                tokio::time::sleep(STATUS_POLL_INTERVAL).await
            } else {
                backoff.wait().await
            }
        }
    }

    /// It follows liveness, so lost quorum never gets a member restarted.
    async fn feed_watchdog(&self, context: &Context) {
        let Some(period) = self.watchdog.map(|limit| limit / 3) else { return };
        loop {
            if Probe::Live.assess(context, period.min(PROBE_TIMEOUT)).await.is_ok() {
                self.send("WATCHDOG=1");
            }
            tokio::time::sleep(period).await;
        }
    }
}
