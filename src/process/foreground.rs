//! Runs a command that is not the init's own, as tini does.

use std::io::ErrorKind;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{getpgrp, tcgetpgrp, tcsetpgrp};

use super::Signals;

const NOT_RUNNABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

/// Returns the status to exit with.
pub async fn run_in_foreground(signals: Signals, mut command: Command) -> i32 {
    let children = signals.forward_all();
    // A background job must leave the terminal to the shell.
    let terminal = std::fs::File::open("/dev/tty").ok().filter(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()));
    if let Some(descriptor) = terminal.as_ref().map(AsRawFd::as_raw_fd) {
        // SAFETY: `terminal` stays open until after the spawn, and `take_terminal` makes only
        // async-signal-safe calls.
        unsafe {
            command.pre_exec(move || {
                take_terminal(BorrowedFd::borrow_raw(descriptor));
                Ok(())
            })
        };
    }
    let code = match children.spawn_main(&mut command) {
        Ok(mut child) => child.wait().await.code(),
        Err(error) => {
            eprintln!("etcd-init: cannot run {:?}: {error}. See `etcd-init --help`", command.get_program());
            if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE }
        }
    };
    if let Some(terminal) = &terminal {
        take_terminal(std::os::fd::AsFd::as_fd(terminal));
    }
    code
}

/// A failure is harmless: the command then runs without job control.
fn take_terminal(terminal: BorrowedFd<'_>) {
    // The kernel stops a background group that does this, unless SIGTTOU is blocked.
    let blocked = SigSet::from(Signal::SIGTTOU);
    let _ = blocked.thread_block();
    let _ = tcsetpgrp(terminal, getpgrp());
    let _ = blocked.thread_unblock();
}
