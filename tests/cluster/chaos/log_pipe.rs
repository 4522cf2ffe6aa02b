//! Carries a member's log to its file through a pipe, as a container runtime does. Its reader can stall.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::stat::Mode;

use crate::support::*;

const READ_INTERVAL: Duration = Duration::from_millis(20);
/// No log holds this byte, so the reader can drop it.
const FILLER: u8 = 0;

pub struct LogPipe(Arc<Mutex<Ends>>);

struct Ends {
    /// Open for both reading and writing, so that it outlives each run of the member.
    pipe: File,
    log: File,
    is_stalled: bool,
}

impl LogPipe {
    pub fn attach(member: &mut Member) -> Self {
        let path = member.home.with_extension("pipe");
        nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
        // A command's output goes to the test, and not to a file.
        member.prelude += &format!("\nif [ -f /proc/self/fd/1 ]; then exec >{} 2>&1; fi", path.display());
        let ends = Arc::new(Mutex::new(Ends {
            pipe: File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(path).unwrap(),
            log: File::options().create(true).append(true).open(member.home.with_extension("log")).unwrap(),
            is_stalled: false,
        }));
        let shared = Arc::downgrade(&ends);
        std::thread::spawn(move || {
            while let Some(ends) = shared.upgrade() {
                ends.lock().unwrap().pass_on();
                std::thread::sleep(READ_INTERVAL);
            }
        });
        Self(ends)
    }

    /// From now on, each write to the log blocks.
    pub fn fill(&self) {
        let mut ends = self.0.lock().unwrap();
        ends.is_stalled = true;
        while ends.pipe.write(&[FILLER; 4096]).is_ok() {}
    }

    /// Returns once the file has all that was written.
    pub fn drain(&self) {
        let mut ends = self.0.lock().unwrap();
        ends.is_stalled = false;
        ends.pass_on();
    }
}

impl Ends {
    fn pass_on(&mut self) {
        if !self.is_stalled {
            let mut bytes = Vec::new();
            let _ends_when_empty = self.pipe.read_to_end(&mut bytes);
            bytes.retain(|byte| *byte != FILLER);
            self.log.write_all(&bytes).unwrap();
        }
    }
}
