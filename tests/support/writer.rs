//! A client that writes throughout, and remembers what it was told.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::client::limited;
use super::{Access, block_on};

/// Keeps one writer from starving the members of CPU.
const WRITE_INTERVAL: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(1);

/// One that was acknowledged.
#[derive(Clone, Debug)]
pub struct Write {
    pub key: String,
    pub cluster_id: u64,
    pub revision: i64,
    pub at: Instant,
}

pub struct Writer {
    acknowledged: Arc<Mutex<Vec<Write>>>,
    is_finished: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(access: Access, urls: Vec<String>) -> Self {
        Self::with_patience(access, urls, PATIENCE)
    }

    /// It stays with one member until a write fails or takes longer than `patience`.
    pub fn with_patience(access: Access, urls: Vec<String>, patience: Duration) -> Self {
        Self::spawn("written/".to_owned(), access, urls, patience)
    }

    /// One of several, each with keys of its own.
    pub fn named(name: &str, access: Access, url: &str) -> Self {
        Self::spawn(format!("written/{name}/"), access, vec![url.to_owned()], PATIENCE)
    }

    fn spawn(prefix: String, access: Access, urls: Vec<String>, patience: Duration) -> Self {
        let (acknowledged, is_finished) = (Arc::<Mutex<Vec<Write>>>::default(), Arc::<AtomicBool>::default());
        let (record, finished) = (acknowledged.clone(), is_finished.clone());
        let write = async move {
            let (mut urls, mut etcd) = (urls.iter().cycle(), None);
            for number in (0..).take_while(|_| !finished.load(Ordering::Relaxed)) {
                let key = format!("{prefix}{number}");
                if etcd.is_none() {
                    etcd = limited(patience, access.connect(urls.next().unwrap())).await.ok();
                }
                if let Some(client) = &mut etcd {
                    match limited(patience, client.put(key.as_str(), "", None)).await {
                        Ok(reply) => {
                            let (cluster_id, revision) =
                                reply.header().map(|header| (header.cluster_id(), header.revision())).unwrap();
                            record.lock().unwrap().push(Write { key, cluster_id, revision, at: Instant::now() });
                        }
                        Err(_) => etcd = None,
                    }
                }
                // A reconnection costs a handshake and a login.
                tokio::time::sleep(if etcd.is_some() { WRITE_INTERVAL } else { patience / 5 }).await;
            }
        };
        Self { acknowledged, is_finished, thread: Some(std::thread::spawn(|| block_on(write))) }
    }

    pub fn count(&self) -> usize {
        self.acknowledged.lock().unwrap().len()
    }

    pub fn since(&self, count: usize) -> Vec<Write> {
        self.acknowledged.lock().unwrap()[count..].to_vec()
    }

    #[track_caller]
    pub fn makes_progress(&self) {
        let goal = self.count() + 10;
        super::until("writes are acknowledged", || self.count() >= goal);
    }

    pub fn finish(mut self) -> Vec<Write> {
        self.is_finished.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
        self.since(0)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.is_finished.store(true, Ordering::Relaxed);
    }
}
