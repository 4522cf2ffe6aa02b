//! Starts children and reaps every process that dies. This is the only caller of `waitpid`, so
//! no other waiter can steal a status.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, fs};

use nix::libc;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::sync::watch;

const MAX_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Killed(i32),
}

impl Status {
    fn from_wait_status(raw: i32) -> Self {
        if libc::WIFEXITED(raw) { Self::Exited(libc::WEXITSTATUS(raw)) } else { Self::Killed(libc::WTERMSIG(raw)) }
    }

    /// The status as a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => 128 + signal,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Killed(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

#[derive(Default)]
struct Living {
    waiters: HashMap<i32, watch::Sender<Option<Status>>>,
    /// The child that gets forwarded signals.
    main: Option<i32>,
}

#[derive(Clone, Default)]
pub struct Children(Arc<Mutex<Living>>);

impl Children {
    fn living(&self) -> MutexGuard<'_, Living> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The child gets a process group of its own, so that a terminal's signal reaches it once.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(0);
        // Only the init speaks to systemd.
        command.env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC").env_remove("WATCHDOG_PID");
        let blocked_here = super::backstop::stop_signals();
        let prepare = move || Ok(prctl::set_pdeathsig(Signal::SIGKILL).and_then(|()| blocked_here.thread_unblock())?);
        // SAFETY: the closure makes two system calls, which are async-signal-safe and allocate nothing.
        unsafe { command.pre_exec(prepare) };
        let mut living = self.living();
        let pid = command.spawn()?.id() as i32;
        let (sender, status) = watch::channel(None);
        living.waiters.insert(pid, sender);
        Ok(Child { pid, status, children: self.clone() })
    }

    pub fn spawn_main(&self, command: &mut Command) -> io::Result<Child> {
        let child = self.spawn(command)?;
        self.living().main = Some(child.pid);
        Ok(child)
    }

    /// Starts a helper whose output is kept for an error message.
    pub fn spawn_quiet(&self, command: &mut Command, input: impl Into<Stdio>) -> io::Result<(Child, Output)> {
        let output = fs::File::from(memfd_create("output", MFdFlags::MFD_CLOEXEC)?);
        command.stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok((self.spawn(command)?, Output(output)))
    }

    pub async fn output(&self, command: &mut Command) -> io::Result<(Status, String)> {
        let (mut child, output) = self.spawn_quiet(command, Stdio::null())?;
        Ok((child.wait().await, output.text()))
    }

    /// Signals merge, so one SIGCHLD may stand for many deaths.
    pub(super) fn reap(&self) {
        let mut living = self.living();
        loop {
            let mut raw = 0;
            // SAFETY: `raw` outlives the call. nix's wrapper would lose the pid of a child that a
            // real-time signal killed.
            let pid = unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG) };
            if pid <= 0 {
                return;
            }
            if let Some(waiter) = living.waiters.remove(&pid) {
                waiter.send_replace(Some(Status::from_wait_status(raw)));
            }
            if living.main == Some(pid) {
                living.main = None;
            }
        }
    }

    /// Says whether there is a main child, and it got the signal. A thread that is stuck in a spawn holds the lock.
    pub(super) fn signal_main_if_free(&self, signal: i32) -> bool {
        self.0.try_lock().is_ok_and(|living| living.main.inspect(|pid| send(*pid, signal)).is_some())
    }

    pub(super) fn forward(&self, signal: i32) {
        let living = self.living();
        if let Some(pid) = living.main {
            send(pid, signal);
        }
    }
}

fn send(pid: i32, signal: i32) {
    // SAFETY: kill touches no memory. `pid` is an unreaped child of ours, so nobody else has it.
    unsafe { libc::kill(pid, signal) };
}

/// A child is killed when this is dropped, so that no helper outlives the step that needed it.
pub struct Child {
    pid: i32,
    status: watch::Receiver<Option<Status>>,
    children: Children,
}

impl Child {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.pid)
    }

    pub fn signal(&self, signal: Signal) {
        let _no_reaping_meanwhile = self.children.living();
        if self.status.borrow().is_none() {
            send(self.pid, signal as i32);
        }
    }

    pub async fn wait(&mut self) -> Status {
        let status = self.status.wait_for(Option::is_some).await.ok().and_then(|status| *status);
        status.expect("the reaper sends a status before it drops a waiter")
    }

    /// Asks it to stop, and kills it at the deadline. `None` means that it had to be killed.
    pub async fn stop(&mut self, deadline: Duration) -> Option<Status> {
        self.signal(Signal::SIGTERM);
        let status = tokio::time::timeout(deadline, self.wait()).await.ok();
        if status.is_none() {
            self.signal(Signal::SIGKILL);
            self.wait().await;
        }
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

pub struct Output(fs::File);

impl Output {
    pub fn text(mut self) -> String {
        let mut bytes = Vec::new();
        let length = self.0.metadata().map_or(0, |metadata| metadata.len());
        let tail = io::SeekFrom::Start(length.saturating_sub(MAX_OUTPUT_BYTES));
        // The text only decorates a message, so a failed read leaves it short.
        let _ = self.0.seek(tail).and_then(|_| self.0.read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).trim().to_owned()
    }
}
