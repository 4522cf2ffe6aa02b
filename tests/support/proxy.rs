//! Links that lose traffic, with no need for root.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

/// While cut it swallows traffic, as a partition does.
pub struct Proxy(watch::Sender<bool>);

impl Proxy {
    pub fn new(listener: TcpListener, to: (&str, u16)) -> Self {
        listener.set_nonblocking(true).unwrap();
        let (sender, mut is_cut) = watch::channel(false);
        let to = (to.0.to_owned(), to.1);
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            loop {
                let (mut inbound, _) = tokio::select! {
                    accepted = listener.accept() => accepted.unwrap(),
                    changed = is_cut.changed() => if changed.is_ok() { continue } else { return },
                };
                let (mut is_cut, to) = (is_cut.clone(), to.clone());
                tokio::spawn(async move {
                    let relay = async {
                        tokio::io::copy_bidirectional(&mut inbound, &mut tokio::net::TcpStream::connect(to).await?)
                            .await
                    };
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                        _ = relay => return,
                    }
                    let _ = is_cut.wait_for(|is_cut| !*is_cut).await;
                });
            }
        };
        std::thread::spawn(|| super::block_on(serve));
        Self(sender)
    }

    /// A slow link instead, which passes so many bytes a second on each connection, each way.
    pub fn throttle(listener: TcpListener, to: (&str, u16), bytes_per_second: u32) {
        let to = (to.0.to_owned(), to.1);
        let trickle = move |mut from: TcpStream, mut to: TcpStream| {
            let mut bytes = [0; 16 << 10];
            while let Ok(length @ 1..) = from.read(&mut bytes)
                && to.write_all(&bytes[..length]).is_ok()
            {
                std::thread::sleep(Duration::from_secs(length as u64) / bytes_per_second);
            }
            to.shutdown(Shutdown::Write)
        };
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let server = TcpStream::connect(&to).unwrap();
                for (from, to) in [(caller.try_clone().unwrap(), server.try_clone().unwrap()), (server, caller)] {
                    std::thread::spawn(move || trickle(from, to));
                }
            }
        });
    }

    /// A link on which each connection hangs once its caller has sent so many bytes.
    pub fn hang_after(listener: TcpListener, to: (&str, u16), bytes: u64) {
        let to = (to.0.to_owned(), to.1);
        std::thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let server = TcpStream::connect(&to).unwrap();
                let answers = (server.try_clone().unwrap(), caller.try_clone().unwrap(), u64::MAX);
                for (from, mut to, limit) in [answers, (caller, server, bytes)] {
                    std::thread::spawn(move || io::copy(&mut from.take(limit), &mut to));
                }
            }
        });
    }

    pub fn cut(&self) {
        self.0.send_replace(true);
    }

    pub fn heal(&self) {
        self.0.send_replace(false);
    }
}

/// Passes plain gRPC on, but for the first message that holds `text`. The flag shows that it was dropped.
pub fn drop_one_call(listener: TcpListener, to: (&str, u16), text: &str) -> Arc<AtomicBool> {
    let to = (to.0.to_owned(), to.1);
    let (was_dropped, text) = (Arc::<AtomicBool>::default(), text.to_owned());
    let flag = was_dropped.clone();
    let relay = move |mut caller: TcpStream| -> io::Result<()> {
        const PREFACE: u64 = 24;
        let mut etcd = TcpStream::connect(&to)?;
        let (mut answers, mut back) = (etcd.try_clone()?, caller.try_clone()?);
        std::thread::spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
        io::copy(&mut (&caller).take(PREFACE), &mut etcd)?;
        // With its message lost, a call's later frames would end it.
        let (mut head, mut lost_stream) = ([0; 9], None);
        while caller.read_exact(&mut head).is_ok() {
            let mut body = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            caller.read_exact(&mut body)?;
            if super::places(&body, &text).next().is_some() && !flag.swap(true, Ordering::Relaxed) {
                lost_stream = Some(head[5..].to_vec());
            }
            if lost_stream.as_deref() != Some(&head[5..]) {
                etcd.write_all(&[&head, &body[..]].concat())?;
            }
        }
        etcd.shutdown(Shutdown::Both)
    };
    std::thread::spawn(move || {
        for (caller, relay) in listener.incoming().flatten().zip(std::iter::repeat(relay)) {
            std::thread::spawn(move || relay(caller));
        }
    });
    was_dropped
}
