//! Takes the process's signals. The kernel drops those for which PID 1 has no handler.

use std::io;

use futures_util::StreamExt;
use nix::libc;
use signal_hook::consts::signal::*;
use tokio::sync::watch;

use super::Children;

const FORWARDED: [i32; 8] = [SIGHUP, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGCONT, SIGWINCH];
const STOPPING: [i32; 2] = [SIGTERM, SIGINT];

pub struct Signals(signal_hook_tokio::Signals);

impl Signals {
    /// From here on no signal is lost, even before the first child starts.
    pub fn take() -> io::Result<Self> {
        // As PID 1 this changes nothing. Elsewhere it sends orphans to us.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let real_time = libc::SIGRTMIN()..libc::SIGRTMAX();
        let all = FORWARDED.into_iter().chain(STOPPING).chain([SIGCHLD, libc::SIGPWR]).chain(real_time);
        signal_hook_tokio::Signals::new(all).map(Self)
    }

    /// Every signal goes to the main child.
    pub fn forward_all(self) -> Children {
        self.serve(None)
    }

    /// SIGTERM and SIGINT ask the init to stop. The others go to the main child.
    pub fn supervise(self) -> (Children, Stop) {
        let (sender, receiver) = watch::channel(false);
        let children = self.serve(Some(sender));
        (children, Stop(receiver))
    }

    fn serve(mut self, stop: Option<watch::Sender<bool>>) -> Children {
        let children = Children::default();
        let handle = children.clone();
        tokio::spawn(async move {
            while let Some(signal) = self.0.next().await {
                if signal == SIGCHLD {
                    children.reap();
                    continue;
                }
                // Once nobody listens for a stop, the signal goes to the child like any other.
                let is_taken = match &stop {
                    Some(stop) if STOPPING.contains(&signal) => stop.send(true).is_ok(),
                    _ => false,
                };
                if !is_taken {
                    children.forward(signal);
                }
            }
        });
        handle
    }
}

#[derive(Clone)]
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    pub(super) fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&mut self) {
        // The sender lives as long as the runtime.
        let _ = self.0.wait_for(|requested| *requested).await;
    }
}
