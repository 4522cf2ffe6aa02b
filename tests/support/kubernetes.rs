//! A real kube-apiserver with RBAC, on an etcd of its own.

use std::fs;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use super::*;

const PORT: u16 = 16443;
const ADMIN_TOKEN: &str = "admin-token";

pub struct ApiServer {
    pub server: Member,
    pub url: String,
    /// What a pod would have mounted.
    pub credentials: PathBuf,
    authority: PathBuf,
    _store: Cluster,
}

impl ApiServer {
    pub fn start(cluster: &Cluster) -> Self {
        let (mut store, mut server) = (Cluster::plain(1), cluster.host("apiserver", 200));
        store[0].start_bare();
        let (certificate, key) = cluster.authority.issue("apiserver", &[&server.address]);
        fs::write(server.home.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,1,system:masters\n")).unwrap();
        Ran::of(Command::new("openssl").args(["genrsa", "-out"]).arg(server.home.join("accounts.key")).arg("2048"))
            .succeeds();
        let mut command = server.in_namespace(tool("kube-apiserver"));
        command.args([
            &format!("--etcd-servers={}", store[0].client_url()),
            &format!("--bind-address={}", server.address),
            &format!("--secure-port={PORT}"),
            &format!("--tls-cert-file={}", certificate.display()),
            &format!("--tls-private-key-file={}", key.display()),
            // It refuses a loopback address here, and with no reconciler never uses this one.
            "--advertise-address=192.0.2.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://issuer.test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
        ]);
        server.spawn(command);
        let (url, credentials) = (format!("https://{}:{PORT}", server.address), cluster.path("serviceaccount"));
        fs::create_dir(&credentials).unwrap();
        fs::copy(&cluster.authority.path, credentials.join("ca.crt")).unwrap();
        fs::write(credentials.join("namespace"), "default").unwrap();
        let mut api = Self { server, url, credentials, authority: cluster.authority.path.clone(), _store: store };
        eventually("the API server serves", || {
            api.server.assert_running();
            api.call(Method::GET, "/api/v1/namespaces/default", Value::Null)
        });
        api
    }

    /// As an administrator.
    pub fn call(&self, method: Method, path: &str, body: Value) -> Result<Value, String> {
        self.call_as(ADMIN_TOKEN, method, path, body)
    }

    pub fn call_as(&self, token: &str, method: Method, path: &str, body: Value) -> Result<Value, String> {
        install_crypto();
        let root = reqwest::Certificate::from_pem(&fs::read(&self.authority).unwrap()).unwrap();
        let client = reqwest::Client::builder()
            .tls_certs_only([root])
            .no_proxy()
            .timeout(Duration::from_secs(20))
            .build()
            .unwrap();
        let kind = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { "application/json" };
        let request =
            client.request(method, format!("{}{path}", self.url)).bearer_auth(token).header("content-type", kind);
        let request = if body.is_null() { request } else { request.body(body.to_string()) };
        let (status, text) = block_on(async {
            let reply = request.send().await?;
            Ok((reply.status(), reply.text().await?))
        })
        .map_err(|error: reqwest::Error| error.to_string())?;
        if status.is_success() { Ok(serde_json::from_str(&text).unwrap()) } else { Err(text) }
    }

    /// One of the project's RBAC files.
    pub fn apply(&self, file: &str) {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
        for object in text.split("\n---\n").map(|text| serde_saphyr::from_str::<Value>(text).unwrap()) {
            self.create(&object, "").unwrap();
        }
    }

    /// In the namespace `default`, unless it is the cluster's.
    pub fn create(&self, object: &Value, query: &str) -> Result<Value, String> {
        let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase());
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if kind.starts_with("cluster") { "" } else { "/namespaces/default" };
        let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
        self.call(Method::POST, &format!("/{root}/{version}{scope}/{plural}{query}"), object.clone())
    }

    /// Mounts a new token of that service account, and voids every earlier one.
    pub fn mount_new_token(&self, account: &str) {
        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        let _may_be_the_first = self.call(Method::DELETE, &format!("{accounts}/{account}"), Value::Null);
        self.call(Method::POST, accounts, json!({ "metadata": { "name": account } })).unwrap();
        let issued = self.call(Method::POST, &format!("{accounts}/{account}/token"), json!({ "spec": {} })).unwrap();
        fs::write(self.credentials.join("next"), issued["status"]["token"].as_str().unwrap()).unwrap();
        fs::rename(self.credentials.join("next"), self.credentials.join("token")).unwrap();
    }
}
