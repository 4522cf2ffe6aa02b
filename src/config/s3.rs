//! How to reach S3. The variables are AWS's own, where it has one.

use std::path::PathBuf;

use super::init::Password;
use super::live::Live;
use super::report::Report;
use super::typed::Typed;
use super::{value, variables};

#[derive(Clone, Debug)]
pub struct S3 {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// `None` leaves it to `has_path_style`.
    path_style: Option<bool>,
    /// Object Lock demands them. Not every server that speaks S3 takes them.
    pub sends_checksums: bool,
    /// The server-side encryption to ask for, which a bucket's policy may demand.
    pub sse: Option<String>,
    pub kms_key: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Password>,
    pub credentials: Credentials,
}

#[derive(Clone, Debug)]
pub enum Credentials {
    Keys(Live<AccessKey>),
    WebIdentity {
        role: String,
        token_file: String,
        session: Option<String>,
        endpoint: Option<String>,
    },
    Container {
        relative_uri: Option<String>,
        full_uri: Option<String>,
        token_file: Option<String>,
    },
    /// The user must name this, so that a forgotten key is an error and not a call to a metadata address.
    Instance,
}

#[derive(Clone)]
pub struct AccessKey {
    pub id: String,
    pub secret: Password,
    pub token: Option<Password>,
}

impl S3 {
    /// The error is for whoever first needs S3: until then these variables may be someone else's.
    pub(super) fn read(typed: &mut Typed) -> Result<Self, Vec<String>> {
        let mut report = Report::default();
        let typed = &mut Typed { vars: typed.vars, report: &mut report };
        let endpoint = typed
            .get(variables::AWS_ENDPOINT_URL_S3, value::server)
            .or_else(|| typed.get(variables::AWS_ENDPOINT_URL, value::server));
        let readable = |path: &str| match std::fs::File::open(path) {
            Ok(_) => Ok(PathBuf::from(path)),
            Err(error) => Err(format!("cannot read the file: {error}; mount it readable for this user")),
        };
        let ca_file = typed.get(variables::AWS_CA_BUNDLE, readable);
        let path_style = typed.get(variables::ETCD_INIT_S3_PATH_STYLE, value::boolean);
        let is_aws = endpoint.as_ref().is_none_or(|url| url.contains(".amazonaws.com"));
        let sends_checksums = typed.get(variables::ETCD_INIT_S3_CHECKSUM, value::boolean).unwrap_or(is_aws);
        let kms_key = typed.text(variables::ETCD_INIT_S3_KMS_KEY_ID);
        let sse = server_side_encryption(typed, kms_key.is_some());
        let region = typed.text(variables::AWS_REGION).or(typed.text(variables::AWS_DEFAULT_REGION));
        let proxy = typed.get(variables::ETCD_INIT_S3_PROXY, proxy);
        match credentials(typed) {
            Some(credentials) if report.errors.is_empty() => {
                Ok(Self { endpoint, region, path_style, sends_checksums, sse, kms_key, ca_file, proxy, credentials })
            }
            _ => Err(report.errors),
        }
    }

    /// A dot in a bucket's name would make a host that AWS's wildcard certificate does not cover.
    pub fn has_path_style(&self, bucket: &str) -> bool {
        self.path_style.unwrap_or(self.endpoint.is_some() || bucket.contains('.'))
    }
}

fn server_side_encryption(typed: &mut Typed, has_kms_key: bool) -> Option<String> {
    let parse = |text: &str| match value::choice(text, &["aes256", "aws:kms", "aws:kms:dsse"])? {
        "aes256" if has_kms_key => Err("takes no key; write aws:kms, or unset ETCD_INIT_S3_KMS_KEY_ID".to_owned()),
        "aes256" => Ok("AES256"),
        kind => Ok(kind),
    };
    typed.get(variables::ETCD_INIT_S3_SSE, parse).or(has_kms_key.then_some("aws:kms")).map(str::to_owned)
}

/// As in `HTTPS_PROXY`, a bare host means `http`.
fn proxy(text: &str) -> Result<Password, String> {
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let is_usable = url.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_usable.then_some(Password(url)).ok_or_else(|| "not a proxy's URL; write it like http://proxy:3128".to_owned())
}

fn credentials(typed: &mut Typed) -> Option<Credentials> {
    const KINDS: [&str; 4] = ["keys", "web-identity", "container", "instance"];
    let of_key = [variables::AWS_ACCESS_KEY_ID, variables::AWS_SECRET_ACCESS_KEY, variables::AWS_SESSION_TOKEN];
    let keys = Live::read(typed, &of_key, access_key).map(Credentials::Keys);
    let web = web_identity(typed);
    let container = container(typed);
    let chosen = match typed.get(variables::ETCD_INIT_S3_CREDENTIALS, |text| value::choice(text, &KINDS)) {
        Some("keys") => keys,
        Some("web-identity") => web,
        Some("container") => container,
        Some(_) => Some(Credentials::Instance),
        None => keys.or(web).or(container),
    };
    if chosen.is_none() {
        typed.report.error(
            variables::ETCD_INIT_S3_CREDENTIALS,
            "S3 needs credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_ROLE_ARN and \
             AWS_WEB_IDENTITY_TOKEN_FILE, or set this to instance for the machine's own role",
        );
    }
    chosen
}

fn access_key(typed: &mut Typed) -> Option<AccessKey> {
    Some(AccessKey {
        id: typed.text(variables::AWS_ACCESS_KEY_ID)?,
        secret: Password(typed.text(variables::AWS_SECRET_ACCESS_KEY)?),
        token: typed.text(variables::AWS_SESSION_TOKEN).map(Password),
    })
}

fn web_identity(typed: &mut Typed) -> Option<Credentials> {
    // This comes first, so that a wrong address is reported even without a role.
    let endpoint = typed.get(variables::AWS_ENDPOINT_URL_STS, value::server);
    Some(Credentials::WebIdentity {
        role: typed.text(variables::AWS_ROLE_ARN)?,
        token_file: typed.text(variables::AWS_WEB_IDENTITY_TOKEN_FILE)?,
        session: typed.text(variables::AWS_ROLE_SESSION_NAME),
        endpoint,
    })
}

fn container(typed: &Typed) -> Option<Credentials> {
    let relative_uri = typed.text(variables::AWS_CONTAINER_CREDENTIALS_RELATIVE_URI);
    let full_uri = typed.text(variables::AWS_CONTAINER_CREDENTIALS_FULL_URI);
    let token_file = typed.text(variables::AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE);
    let is_complete = relative_uri.is_some() || (full_uri.is_some() && token_file.is_some());
    is_complete.then_some(Credentials::Container { relative_uri, full_uri, token_file })
}
