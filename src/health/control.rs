//! How a command reaches the running init: an abstract socket, which needs no writable directory.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context as _, Result};
use ring::digest::{SHA256, digest};
use tokio::net::{UnixListener, UnixStream};

use crate::context::Context;
use crate::net::HttpConnection;

/// The header in which a caller says how many milliseconds it has.
pub const TIMEOUT_HEADER: &str = "etcd-init-limit";
/// The init gets this much less time, so that the cause of a failure arrives before the caller gives up.
const MARGIN: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct NoInit(PathBuf);

impl fmt::Display for NoInit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no init runs {}", self.0.display())
    }
}

impl std::error::Error for NoInit {}

/// Members can share a network namespace, so the name is this member's.
fn name_of_member(context: &Context) -> String {
    let member = format!("{} {}", context.volume.data_dir.path.display(), context.peer_urls().join(","));
    format!("etcd-init/{}", hex::encode(&digest(&SHA256, member.as_bytes()).as_ref()[..16]))
}

/// This second name serves a probe that does not see the flags that PID 1 was given.
fn name_of_pid_1() -> Option<String> {
    Some(format!("etcd-init/pid-1-of-{}", std::fs::metadata("/proc/self/ns/pid").ok()?.ino()))
}

pub(super) fn names(context: &Context) -> Vec<String> {
    let mut names = vec![name_of_member(context)];
    if std::process::id() == 1 {
        names.extend(name_of_pid_1());
    }
    names
}

pub(super) fn bind(name: &str) -> io::Result<UnixListener> {
    let listener = net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub struct Answer {
    pub is_success: bool,
    pub text: String,
}

pub async fn get(context: &Context, route: &str, timeout: Duration) -> Result<Answer> {
    let mut stream = UnixStream::connect(format!("\0{}", name_of_member(context))).await;
    if stream.is_err()
        && let Some(name) = name_of_pid_1()
    {
        stream = UnixStream::connect(format!("\0{name}")).await;
    }
    let stream = stream.ok().ok_or_else(|| NoInit(context.volume.data_dir.path.clone()))?;
    let mut init = HttpConnection::over(Box::new(stream), "localhost".to_owned()).await?;
    init.timeout = timeout;
    let left = (timeout - MARGIN.min(timeout / 4)).as_millis().to_string();
    let reply = init.get(route, &[(TIMEOUT_HEADER, &left)]).await.context("the init does not respond")?;
    Ok(Answer { is_success: reply.status.is_success(), text: String::from_utf8_lossy(&reply.body).trim().to_owned() })
}
