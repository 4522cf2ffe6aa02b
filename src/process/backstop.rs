//! Ends the init on a stop signal even while its main thread is stuck in the kernel.
//!
//! The init reaches its volume on other threads. But it reads its settings and certificates, and runs programs, on the
//! main one, and those files can be on a mount that hangs too.

use std::io;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigSet, Signal};

use super::{Children, Stop};

/// A main thread that is not stuck sees a signal well within this.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 64 << 10;

pub(super) fn stop_signals() -> SigSet {
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT])
}

/// For the main thread. An orderly stop is over within `stop_timeout` and `NOTICE_TIMEOUT`
/// together.
pub fn arm(children: Children, stop: Stop, stop_timeout: Duration) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([libc::SIGTERM, libc::SIGINT])?;
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        signals.forever().next();
        std::thread::sleep(NOTICE_TIMEOUT);
        if stop.is_requested() || children.signal_main_if_free(libc::SIGTERM) {
            std::thread::sleep(stop_timeout.saturating_add(NOTICE_TIMEOUT));
        }
        // Any step may be cut, and the children die with this process.
        signal_hook::low_level::exit(0)
    })?;
    // The kernel gives a signal to the main thread even if that cannot wake up, unless it blocks the signal.
    Ok(stop_signals().thread_block()?)
}
