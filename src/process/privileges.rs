//! Leaves root for the daemon user. The whole init does, so every file gets the right owner.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use nix::unistd::{Gid, Group, Uid, User, geteuid, setgid, setgroups, setuid};

use crate::config::{InitSettings, Report, Subject, variables};

const DEFAULT_USER: &str = "etcd";

#[derive(Clone, Copy, Debug)]
pub struct Daemon {
    pub uid: Uid,
    pub gid: Gid,
}

impl Daemon {
    /// `None` when the process is not root, or has no other user to become.
    pub fn find(init: &InitSettings, report: &mut Report) -> Option<Self> {
        if !geteuid().is_root() {
            return None;
        }
        let name = init.daemon_user.as_deref().unwrap_or(DEFAULT_USER);
        let user = Self::of_user(name);
        if user.is_none() && init.daemon_user.is_some() {
            let subject = Subject::with_text(variables::ETCD_DAEMON_USER, name);
            report.error(subject, "no such user; create it, or give a numeric UID");
        }
        let mut daemon = user.filter(|user| !user.uid.is_root())?;
        if let Some(name) = &init.daemon_group {
            match group_id(name) {
                Some(gid) => daemon.gid = gid,
                None => {
                    let subject = Subject::with_text(variables::ETCD_DAEMON_GROUP, name);
                    report.error(subject, "no such group; create it, or give a numeric GID");
                }
            }
        }
        Some(daemon)
    }

    /// A numeric user need not be in `/etc/passwd`, so its group gets the same number.
    fn of_user(name: &str) -> Option<Self> {
        if let Ok(id) = name.parse() {
            return Some(Self { uid: Uid::from_raw(id), gid: Gid::from_raw(id) });
        }
        let user = User::from_name(name).ok()??;
        Some(Self { uid: user.uid, gid: user.gid })
    }

    /// Never follows a link, so a link on the volume cannot hand over a file elsewhere.
    pub fn chown_tree(self, path: &Path) -> io::Result<()> {
        let metadata = fs::symlink_metadata(path)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if entry.file_name() != "lost+found" {
                    self.chown_tree(&entry.path())?;
                }
            }
        }
        if metadata.uid() == self.uid.as_raw() {
            Ok(())
        } else {
            lchown(path, Some(self.uid.as_raw()), Some(self.gid.as_raw()))
        }
    }

    pub fn assume(self) -> Result<()> {
        // A pod's fsGroup is a supplementary group, and mounted secrets may need it.
        let mut groups = nix::unistd::getgroups().unwrap_or_default();
        groups.retain(|group| group.as_raw() != 0);
        groups.push(self.gid);
        setgroups(&groups).and_then(|()| setgid(self.gid)).and_then(|()| setuid(self.uid)).with_context(|| {
            format!("cannot become UID {}; start the container as that user, or set ETCD_DAEMON_USER=root", self.uid)
        })
    }
}

fn group_id(name: &str) -> Option<Gid> {
    match name.parse() {
        Ok(id) => Some(Gid::from_raw(id)),
        Err(_) => Some(Group::from_name(name).ok()??.gid),
    }
}
