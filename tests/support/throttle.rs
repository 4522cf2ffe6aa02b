//! A CPU limit that needs no root: an init's children are stopped for most of each period.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Member, children_of};

/// As a cgroup's.
const PERIOD: Duration = Duration::from_millis(100);

/// Lasts until it is dropped, through restarts of etcd. The init must outlive it.
pub struct Throttle {
    end: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Throttle {
    pub fn new(member: &Member, percent: u32) -> Self {
        let (init, running) = (member.pid(), PERIOD * percent / 100);
        let (end, ended) = mpsc::channel();
        let cycle = move || {
            let mut children = Vec::new();
            loop {
                signal_all(&children, Signal::SIGSTOP);
                let goes_on = ended.recv_timeout(PERIOD - running) == Err(RecvTimeoutError::Timeout);
                // The search takes a while, so it is done while they are stopped.
                children = children_of(init);
                signal_all(&children, Signal::SIGCONT);
                if !goes_on {
                    return;
                }
                std::thread::sleep(running);
            }
        };
        Self { end, thread: Some(std::thread::spawn(cycle)) }
    }
}

fn signal_all(pids: &[Pid], signal: Signal) {
    pids.iter().for_each(|pid| _ = kill(*pid, signal));
}

impl Drop for Throttle {
    fn drop(&mut self) {
        let _may_have_panicked = (self.end.send(()), self.thread.take().unwrap().join());
    }
}
