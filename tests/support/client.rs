//! An etcd client that shares no code with the init.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use etcd_client::{Certificate, Client, ConnectOptions, Error, GetOptions, Identity, TlsOptions};

const CALL_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Access {
    /// The CA, and a certificate with its key.
    pub tls: Option<(PathBuf, (PathBuf, PathBuf))>,
    pub password: Option<String>,
    /// A user to log in as in place of root, with the file that has its password at each login.
    pub user: Option<(String, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub name: String,
    pub id: u64,
    pub learner: bool,
    pub peer_urls: Vec<String>,
    pub cluster_id: u64,
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub(super) async fn limited<T>(limit: Duration, work: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
    tokio::time::timeout(limit, work).await.map_err(|_| "timed out".to_owned())?.map_err(|error| error.to_string())
}

impl Access {
    pub async fn connect(&self, url: &str) -> Result<Client, Error> {
        if let Some((user, file)) = &self.user {
            return self.connect_as(url, user, std::fs::read_to_string(file).unwrap().trim_end()).await;
        }
        let root =
            self.password.iter().fold(ConnectOptions::new(), |options, password| options.with_user("root", password));
        self.connect_with(url, root).await
    }

    pub async fn connect_as(&self, url: &str, user: &str, password: &str) -> Result<Client, Error> {
        self.connect_with(url, ConnectOptions::new().with_user(user, password)).await
    }

    async fn connect_with(&self, url: &str, mut options: ConnectOptions) -> Result<Client, Error> {
        if let Some((authority, (certificate, key))) = &self.tls {
            let read = |path| std::fs::read(path).unwrap();
            let tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)));
            options = options.with_tls(tls.identity(Identity::from_pem(read(certificate), read(key))));
        }
        Client::connect([url], Some(options)).await
    }

    pub fn call<T>(&self, url: &str, call: impl AsyncFnOnce(Client) -> Result<T, Error>) -> Result<T, String> {
        block_on(limited(CALL_LIMIT, async { call(self.connect(url).await?).await }))
    }

    /// Sorted by name. Fails unless that member is a voter with quorum.
    pub fn members(&self, url: &str) -> Result<Vec<Entry>, String> {
        self.call(url, async |mut etcd| {
            let cluster_id = etcd.get("any", None).await?.header().unwrap().cluster_id();
            let entry = |member: &etcd_client::Member| Entry {
                name: member.name().to_owned(),
                id: member.id(),
                learner: member.is_learner(),
                peer_urls: member.peer_urls().to_vec(),
                cluster_id,
            };
            let mut entries: Vec<_> = etcd.member_list().await?.members().iter().map(entry).collect();
            entries.sort();
            Ok(entries)
        })
    }

    /// Returns the revision.
    pub fn put(&self, url: &str, key: &str, value: &str) -> Result<i64, String> {
        self.call(url, async |mut etcd| Ok(etcd.put(key, value, None).await?.header().unwrap().revision()))
    }

    pub fn read(&self, url: &str, prefix: &str) -> Result<BTreeMap<String, String>, String> {
        self.call(url, async |mut etcd| {
            let found = etcd.get(prefix, Some(GetOptions::new().with_prefix())).await?;
            Ok(found
                .kvs()
                .iter()
                .map(|pair| (pair.key_str().unwrap().to_owned(), pair.value_str().unwrap().to_owned()))
                .collect())
        })
    }
}

/// One plain HTTP request, such as `GET /livez`. Returns the status and the body.
pub fn http(url: &str, request: &str, body: &str) -> std::io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://"))?;
    stream.set_read_timeout(Some(CALL_LIMIT * 2))?;
    stream.write_all(format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let parsed = reply
        .split_once("\r\n\r\n")
        .and_then(|(head, body)| Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned())));
    parsed.ok_or_else(|| std::io::Error::other("not HTTP"))
}
