//! A real S3 server. Every client of it gets an endpoint and keys, so none asks a metadata address.

use std::fs;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use super::*;

pub struct S3 {
    pub server: Member,
    pub url: String,
    authority: Option<PathBuf>,
}

impl S3 {
    pub const BUCKET: &str = "backups";
    pub const PORT: u16 = 19000;
    pub const KEY: &str = "tester";
    pub const SECRET: &str = "plum/stone+41";
    /// Its certificate names this, and the bucket under it.
    pub const HOST: &str = "s3.test";

    pub fn new(cluster: &Cluster, with_tls: bool) -> Self {
        let mut server = cluster.host("minio", 200);
        let (home, certificates) = (server.home.clone(), server.home.join("certs"));
        [&home.join("data").join(Self::BUCKET), &certificates]
            .iter()
            .for_each(|path| fs::create_dir_all(path).unwrap());
        if with_tls {
            let hosts = [&server.address, Self::HOST, &format!("{}.{}", Self::BUCKET, Self::HOST)];
            let (certificate, key) = cluster.authority.issue("minio", &hosts);
            fs::copy(certificate, certificates.join("public.crt")).unwrap();
            fs::copy(key, certificates.join("private.key")).unwrap();
        }
        server.set("MINIO_ROOT_USER", Self::KEY).set("MINIO_ROOT_PASSWORD", Self::SECRET).set("HOME", home);
        server
            .set("MINIO_UPDATE", "off")
            .set("MINIO_BROWSER", "off")
            .set("MINIO_CI_CD", "on")
            .set("MINIO_DOMAIN", Self::HOST);
        let url = format!("{}://{}:{}", if with_tls { "https" } else { "http" }, server.address, Self::PORT);
        Self { server, url, authority: with_tls.then(|| cluster.authority.path.clone()) }
    }

    /// Does not wait until it serves.
    pub fn launch(&mut self) {
        let mut command = self.server.in_namespace(tool("minio"));
        command.args([
            "server",
            "--certs-dir",
            "certs",
            "--address",
            &format!("{}:{}", self.server.address, Self::PORT),
            "data",
        ]);
        self.server.spawn(command);
    }

    pub fn start(&mut self) -> &mut Self {
        self.launch();
        eventually("MinIO serves", || {
            self.server.assert_running();
            block_on(self.client().list_with_delimiter(None))
        });
        self
    }

    /// Makes that prefix every member's store.
    pub fn serve(&self, cluster: &mut Cluster, prefix: &str) {
        cluster
            .set("AWS_ENDPOINT_URL", &self.url)
            .set("AWS_ACCESS_KEY_ID", Self::KEY)
            .set("AWS_SECRET_ACCESS_KEY", Self::SECRET);
        self.authority.iter().for_each(|path| _ = cluster.set("AWS_CA_BUNDLE", path));
        cluster.set("ETCD_SNAPSHOTS_DIR", format!("s3://{}/{prefix}", Self::BUCKET));
    }

    fn client(&self) -> AmazonS3 {
        install_crypto();
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_no_system_certificates(true)
            .with_timeout(Duration::from_secs(60));
        let roots = self.authority.iter().map(|path| Certificate::from_pem(&fs::read(path).unwrap()).unwrap());
        (AmazonS3Builder::new().with_endpoint(&self.url).with_bucket_name(Self::BUCKET))
            .with_access_key_id(Self::KEY)
            .with_secret_access_key(Self::SECRET)
            .with_client_options(roots.fold(options, ClientOptions::with_root_certificate))
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .unwrap()
    }

    /// The objects directly under `prefix`, by key, with their ETags.
    pub fn list(&self, prefix: &str) -> Vec<(String, String)> {
        let listed = block_on(self.client().list_with_delimiter(Some(&prefix.into()))).unwrap();
        listed.objects.into_iter().map(|object| (object.location.to_string(), object.e_tag.unwrap())).collect()
    }

    /// An empty object whose key ends in a slash, which the library cannot name. This needs a server with no TLS.
    pub fn make_folder(&self, key: &str) {
        let mut curl = std::process::Command::new("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail",
            "--noproxy",
            "*",
            "--request",
            "PUT",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]);
        curl.args(["--header", "content-length: 0", "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        curl.args([
            "--user",
            &format!("{}:{}", Self::KEY, Self::SECRET),
            &format!("{}/{}/{key}/", self.url, Self::BUCKET),
        ]);
        Ran::of(&mut curl).succeeds();
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        block_on(async { self.client().get(&key.into()).await?.bytes().await }).unwrap().to_vec()
    }

    pub fn put(&self, keys: impl IntoIterator<Item = String>, bytes: &[u8]) {
        let client = self.client();
        let put = async |key: String| client.put(&key.into(), bytes.to_vec().into()).await;
        block_on(futures_util::stream::iter(keys).map(put).buffer_unordered(16).try_collect::<Vec<_>>()).unwrap();
    }
}
