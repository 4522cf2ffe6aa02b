//! A store under a prefix of an S3 bucket.

use std::io::{self, Read, Write};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, Checksum};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, GetRange, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::s3_http::{self, Connector};
use super::{Backend, Body, Item, Room, Stored, Upload};
use crate::config::Live;
use crate::config::s3::{AccessKey, Credentials, S3};
use crate::util::watched::Pulse;

/// S3 takes 10,000 parts, so a snapshot may have 78 GiB. One part travels while the next fills.
const PART_BYTES: usize = 8 << 20;
/// Pauses start at 0.1 s and grow at random, so these span a few seconds.
const MAX_RETRIES: usize = 6;

pub struct Prefix {
    bucket: Arc<AmazonS3>,
    prefix: Path,
    runtime: Runtime,
}

/// Lets a job's thread wait for requests, which the main thread drives.
#[derive(Clone)]
struct Runtime {
    handle: Handle,
    pulse: Arc<Pulse>,
}

impl Runtime {
    fn block_on<F: Future>(&self, request: F) -> F::Output {
        self.pulse.by_beats_alone(|| self.handle.block_on(request))
    }
}

impl Prefix {
    pub fn new(bucket: &str, key: &str, settings: &S3, pulse: Arc<Pulse>) -> Result<Self> {
        crate::util::crypto::install();
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_client_options(ClientOptions::new().with_allow_http(s3_http::is_plain(settings)))
            .with_http_connector(Connector::new(settings, pulse.clone())?)
            .with_virtual_hosted_style_request(!settings.has_path_style(bucket))
            .with_retry(RetryConfig { max_retries: MAX_RETRIES, ..RetryConfig::default() })
            // Not every server has the bulk call.
            .with_disable_bulk_delete(true);
        for (key, value) in builder_options(bucket, settings) {
            if let Some(value) = value {
                builder = builder.with_config(key, value);
            }
        }
        if let Credentials::Keys(key) = &settings.credentials {
            builder = builder.with_credentials(Arc::new(CurrentKey(key.clone())));
        }
        if settings.sends_checksums {
            builder = builder.with_checksum_algorithm(Checksum::SHA256);
        }
        // The library exports no type for these keys.
        for (key, value) in [("aws_server_side_encryption", &settings.sse), ("aws_sse_kms_key_id", &settings.kms_key)] {
            if let Some(value) = value {
                builder = builder.with_config(key.parse()?, value);
            }
        }
        let bucket = builder.build().map_err(explain)?;
        Ok(Self {
            bucket: Arc::new(bucket),
            prefix: Path::parse(key)?,
            runtime: Runtime { handle: Handle::current(), pulse },
        })
    }

    fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.prefix).trim_matches('/'))?)
    }
}

/// Each request is signed with the key that its files hold by then.
#[derive(Debug)]
struct CurrentKey(Live<AccessKey>);

#[async_trait::async_trait]
impl CredentialProvider for CurrentKey {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let AccessKey { id, secret, token } = self.0.get();
        let token = token.map(|token| token.expose().to_owned());
        Ok(Arc::new(AwsCredential { key_id: id, secret_key: secret.expose().to_owned(), token }))
    }
}

fn builder_options(bucket: &str, settings: &S3) -> Vec<(Key, Option<String>)> {
    let in_host = |url: &String| {
        if settings.has_path_style(bucket) { url.clone() } else { url.replacen("://", &format!("://{bucket}."), 1) }
    };
    let mut options =
        vec![(Key::Endpoint, settings.endpoint.as_ref().map(in_host)), (Key::Region, settings.region.clone())];
    options.extend(match settings.credentials.clone() {
        Credentials::WebIdentity { role, token_file, session, endpoint } => vec![
            (Key::RoleArn, Some(role)),
            (Key::WebIdentityTokenFile, Some(token_file)),
            (Key::RoleSessionName, session),
            (Key::StsEndpoint, endpoint),
        ],
        Credentials::Container { relative_uri, full_uri, token_file } => vec![
            (Key::ContainerCredentialsRelativeUri, relative_uri),
            (Key::ContainerCredentialsFullUri, full_uri),
            (Key::ContainerAuthorizationTokenFile, token_file),
        ],
        Credentials::Keys(_) | Credentials::Instance => Vec::new(),
    });
    options
}

fn item(object: &ObjectMeta) -> Item {
    Item::new(object.location.filename().unwrap_or_default(), object.size, object.last_modified.into())
}

/// The server's own words, or the root cause. The layers above it name timings, which would make
/// every failure a new line in the log.
fn explain(error: object_store::Error) -> anyhow::Error {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    let text = cause.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match element("Code") {
        Some(code) if code == "MissingContentMD5" || text.contains("Content-MD5") => {
            anyhow!("S3 answers {code}, as the bucket wants a checksum; set ETCD_INIT_S3_CHECKSUM=yes")
        }
        Some(code) => anyhow!("S3 answers {code}: {}", element("Message").unwrap_or_default()),
        None => anyhow!("S3: {}", text.lines().next().unwrap_or_default()),
    }
}

impl Backend for Prefix {
    /// The prefix is matched by whole segments, so `prod` never sees `prod2`.
    fn list(&self, folder: &str) -> Result<Vec<Item>> {
        let folder = self.path(folder)?;
        let listed = self.runtime.block_on(self.bucket.list_with_delimiter(Some(&folder))).map_err(explain)?;
        // Consoles show a folder by an empty object with its name and a slash, and Hadoop by one with a suffix.
        let is_file =
            |object: &&ObjectMeta| object.location != folder && !object.location.as_ref().ends_with("_$folder$");
        Ok(listed.objects.iter().filter(is_file).map(item).collect())
    }

    fn read(&self, name: &str) -> Result<Option<Stored>> {
        let object = match self.runtime.block_on(self.bucket.get(&self.path(name)?)) {
            Err(missing @ object_store::Error::NotFound { .. }) if !missing.to_string().contains("NoSuchBucket") => {
                return Ok(None);
            }
            object => object.map_err(explain)?,
        };
        let item = item(&object.meta);
        let download = Download {
            bucket: self.bucket.clone(),
            object: object.meta.clone(),
            chunks: object.into_stream(),
            chunk: Bytes::new(),
            received: 0,
            resumed_at: 0,
            runtime: self.runtime.clone(),
        };
        Ok(Some(Stored { item, body: Body::Stream(Box::new(download)) }))
    }

    fn create(&self, name: &str, _room: Option<Room>) -> Result<Box<dyn Upload>> {
        let bucket = self.bucket.clone();
        let path = self.path(name)?;
        let runtime = self.runtime.clone();
        Ok(Box::new(Parts { bucket, path, runtime, filling: Vec::new(), upload: None, in_flight: None }))
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.runtime.block_on(self.bucket.delete(&self.path(name)?)) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted.map_err(explain),
        }
    }
}

struct Download {
    bucket: Arc<AmazonS3>,
    object: ObjectMeta,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    received: u64,
    resumed_at: u64,
    runtime: Runtime,
}

impl Download {
    /// The library resumes only six times, and only in a download's first three minutes. This does so for as long as
    /// each request brings more.
    fn resume(&mut self, cause: object_store::Error) -> object_store::Result<()> {
        if self.received == std::mem::replace(&mut self.resumed_at, self.received) || self.object.e_tag.is_none() {
            return Err(cause);
        }
        let (if_match, range) = (self.object.e_tag.clone(), Some(GetRange::Offset(self.received)));
        let rest = self.bucket.get_opts(&self.object.location, GetOptions { if_match, range, ..GetOptions::default() });
        self.chunks = self.runtime.block_on(rest)?.into_stream();
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()) else { return Ok(0) };
            match chunk {
                Ok(chunk) => (self.received, self.chunk) = (self.received + chunk.len() as u64, chunk),
                Err(broke) => self.resume(broke).map_err(|error| io::Error::other(explain(error)))?,
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// What fits in one part goes in one request.
struct Parts {
    bucket: Arc<AmazonS3>,
    path: Path,
    runtime: Runtime,
    filling: Vec<u8>,
    upload: Option<Box<dyn MultipartUpload>>,
    in_flight: Option<JoinHandle<object_store::Result<()>>>,
}

impl Parts {
    fn await_part(&mut self) -> Result<()> {
        let Some(part) = self.in_flight.take() else { return Ok(()) };
        self.runtime.block_on(part)?.map_err(explain)
    }

    fn send_part(&mut self) -> Result<()> {
        self.await_part()?;
        self.runtime.pulse.check_wanted()?;
        let upload = match &mut self.upload {
            Some(upload) => upload,
            None => self.upload.insert(self.runtime.block_on(self.bucket.put_multipart(&self.path)).map_err(explain)?),
        };
        self.in_flight = Some(self.runtime.handle.spawn(upload.put_part(std::mem::take(&mut self.filling).into())));
        Ok(())
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == PART_BYTES {
            self.send_part().map_err(io::Error::other)?;
            self.filling.reserve_exact(PART_BYTES);
        }
        self.filling.write(&bytes[..bytes.len().min(PART_BYTES - self.filling.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Parts {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.runtime.pulse.check_wanted()?;
        if self.upload.is_none() {
            let whole = self.bucket.put(&self.path, std::mem::take(&mut self.filling).into());
            return self.runtime.block_on(whole).map(drop).map_err(explain);
        }
        self.send_part()?;
        self.await_part()?;
        if let Some(upload) = &mut self.upload {
            self.runtime.block_on(upload.complete()).map_err(explain)?;
        }
        self.upload = None;
        Ok(())
    }
}

impl Drop for Parts {
    /// S3 charges for the parts of an upload that is never finished.
    fn drop(&mut self) {
        let _already_failing = self.await_part();
        if let Some(mut upload) = self.upload.take() {
            let _already_failing = self.runtime.block_on(upload.abort());
        }
    }
}
