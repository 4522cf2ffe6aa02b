//! Two members meet over mutual TLS with each kind of certificate, under plain etcd and under the init.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// What `openssl` is told. Each text is a list of arguments, or of extensions, with spaces between.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub ca_key: &'static str,
    pub ca_extensions: &'static str,
    pub ca_dates: &'static str,
    /// The extensions of each intermediate, from the root down.
    pub intermediates: &'static [&'static str],
    pub sends_intermediates: bool,
    pub key: &'static str,
    pub signature: &'static str,
    pub names: &'static str,
    pub extensions: &'static str,
    pub dates: &'static str,
    /// The CA file holds the leaf, and not its issuer.
    pub trusts_leaf: bool,
}

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const CA: &str = "basicConstraints=critical,CA:TRUE";
const CURRENT: &str = "-startdate 20200101000000Z -enddate 20990101000000Z";
pub const EXPIRED: &str = "-startdate 20200101000000Z -enddate 20210101000000Z";

/// etcd matches a peer's certificate against its source address, which here is 127.0.0.1.
pub const USUAL: Recipe = Recipe {
    ca_key: P256,
    ca_extensions: CA,
    ca_dates: CURRENT,
    intermediates: &[],
    sends_intermediates: true,
    key: P256,
    signature: "-md sha256",
    names: "DNS:m-0.etcd,DNS:m-1.etcd,IP:127.0.0.1",
    extensions: "extendedKeyUsage=serverAuth,clientAuth",
    dates: CURRENT,
    trusts_leaf: false,
};

const CA_CONFIG: &str = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\n\
                         default_md=default\nunique_subject=no\npolicy=any\n[any]\ncommonName=supplied\n";

pub fn openssl(directory: &Path, arguments: &str) {
    Ran::of(Command::new("openssl").args(arguments.split_whitespace()).current_dir(directory)).succeeds();
}

impl Recipe {
    /// Leaves `leaf.crt`, `leaf.key` and `trusted.crt` in `directory`, and the CA as `root`.
    pub fn make(self, directory: &Path) {
        fs::write(directory.join("ca.cnf"), CA_CONFIG).unwrap();
        fs::write(directory.join("index"), "").unwrap();
        let issue = |name: &str, key: &str, issuer: &str, extensions: &str, options: &str| {
            fs::write(directory.join("extensions"), extensions.replace(' ', "\n")).unwrap();
            openssl(directory, &format!("req -new -nodes -subj /CN={name} -newkey {key} -keyout {name}.key -out csr"));
            let signer = if name == issuer { "-selfsign".to_owned() } else { format!("-cert {issuer}.crt") };
            let files = format!("-config ca.cnf -extfile extensions -in csr -keyfile {issuer}.key -out {name}.crt");
            openssl(directory, &format!("ca -batch -notext {files} {signer} {options}"));
            fs::read_to_string(directory.join(format!("{name}.crt"))).unwrap()
        };
        let root = issue("root", self.ca_key, "root", self.ca_extensions, self.ca_dates);
        let mut issuer = "root".to_owned();
        let mut chain = String::new();
        for (depth, extensions) in self.intermediates.iter().enumerate() {
            let name = format!("intermediate-{depth}");
            chain = issue(&name, P256, &issuer, extensions, CURRENT) + &chain;
            issuer = name;
        }
        let extensions = format!("{} subjectAltName={}", self.extensions, self.names);
        let leaf = issue("leaf", self.key, &issuer, &extensions, &format!("{} {}", self.dates, self.signature));
        fs::write(directory.join("trusted.crt"), if self.trusts_leaf { &leaf } else { &root }).unwrap();
        if self.sends_intermediates {
            fs::write(directory.join("leaf.crt"), leaf + &chain).unwrap();
        }
    }

    /// Members at `m-N.etcd` that all present this certificate to their peers.
    pub fn cluster(self, size: usize) -> Cluster {
        let mut cluster = Cluster::plain(size);
        self.make(&cluster.path(""));
        cluster.set_hosts(&[("m-0.etcd", &cluster[0].address), ("m-1.etcd", &cluster[1].address)]);
        for member in &mut cluster.members {
            member.set("ETCD_LISTEN_PEER_URLS", format!("https://{}:{PEER_PORT}", member.address));
            member.set("ETCD_INITIAL_ADVERTISE_PEER_URLS", format!("https://{}.etcd:{PEER_PORT}", member.name));
        }
        for (name, file) in [("CERT", "leaf.crt"), ("KEY", "leaf.key"), ("TRUSTED_CA", "trusted.crt")] {
            let path = cluster.path(file);
            cluster.set(&format!("ETCD_PEER_{name}_FILE"), path);
        }
        cluster.set("ETCD_PEER_CLIENT_CERT_AUTH", "true").list(0..size);
        cluster
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Forms,
    Refused,
}

/// Both members have the same certificate, so one refusal means that they can never meet.
fn verdict(cluster: &Cluster, is_refusal: impl Fn(&str) -> bool) -> Verdict {
    eventually("a verdict", || {
        if cluster.members[..2].iter().any(|member| member.log().lines().any(&is_refusal)) {
            return Ok(Verdict::Refused);
        }
        let entries = cluster.access.members(cluster[1].client_url())?;
        Some(Verdict::Forms).filter(|_| entries.iter().all(|entry| !entry.learner)).ok_or(format!("{entries:?}"))
    })
}

fn check(recipe: Recipe, expected: Verdict) {
    let mut cluster = recipe.cluster(2);
    cluster.members[..2].iter_mut().for_each(|member| _ = member.start_bare());
    let by_etcd = |line: &str| line.contains("rejected connection") && line.contains("tls: ");
    assert_eq!(verdict(&cluster, by_etcd), expected, "under plain etcd");

    cluster.stop(0..2, SIGKILL).wipe(0..2).start(0..2);
    assert_eq!(verdict(&cluster, |line| line.contains("Waiting") && line.contains("certificate")), expected);
    assert_eq!(cluster[0].has_data(), expected == Verdict::Forms);
}

macro_rules! table {
    ($($name:ident: $verdict:ident { $($field:ident: $value:expr),* },)+) => {$(
        #[test]
        fn $name() {
            check(Recipe { $($field: $value,)* ..USUAL }, Verdict::$verdict);
        }
    )+};
}

table! {
    p256: Forms {},
    p384_ca_with_sha512: Forms { ca_key: P384, signature: "-md sha512" },
    p521_keys: Forms { key: P521 },
    p521_ca: Forms { ca_key: P521 },
    ed25519: Forms { ca_key: "ed25519", key: "ed25519", signature: "" },
    rsa_with_sha384: Forms { ca_key: "rsa:2048", key: "rsa:2048", signature: "-md sha384" },
    rsa_pss: Forms { ca_key: "rsa:2048", signature: "-md sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32" },
    rsa_1024_ca: Forms { ca_key: "rsa:1024" },
    sha1: Refused { ca_key: "rsa:2048", signature: "-md sha1" },

    no_usages: Forms { extensions: "" },
    any_usage: Forms { extensions: "extendedKeyUsage=anyExtendedKeyUsage" },
    server_usage_alone: Refused { extensions: "extendedKeyUsage=serverAuth" },
    client_usage_alone: Refused { extensions: "extendedKeyUsage=clientAuth" },
    leaf_marked_as_ca: Forms { extensions: CA },
    unknown_critical_extension: Refused { extensions: "1.2.3.4=critical,ASN1:NULL" },

    wildcard_under_one_label: Forms { names: "DNS:*.etcd,IP:127.0.0.1" },
    name_in_capitals: Forms { names: "DNS:M-0.ETCD,DNS:M-1.ETCD,IP:127.0.0.1" },
    partial_wildcard: Refused { names: "DNS:m-*.etcd,IP:127.0.0.1" },
    wildcard_one_level_down: Refused { names: "DNS:*.m-0.etcd,DNS:*.m-1.etcd,IP:127.0.0.1" },

    two_intermediates: Forms { intermediates: &[CA, CA] },
    intermediate_not_sent: Refused { intermediates: &[CA], sends_intermediates: false },
    intermediate_that_is_no_ca: Refused { intermediates: &["basicConstraints=CA:FALSE"] },
    path_too_long: Refused { ca_extensions: "basicConstraints=CA:TRUE,pathlen:0", intermediates: &[CA] },
    names_within_constraint: Forms { ca_extensions: "basicConstraints=CA:TRUE nameConstraints=permitted;DNS:etcd" },
    names_outside_constraint: Refused { ca_extensions: "basicConstraints=CA:TRUE nameConstraints=permitted;DNS:other" },
    leaf_in_the_ca_file: Forms { trusts_leaf: true },

    expired: Refused { dates: EXPIRED },
    not_yet_valid: Refused { dates: "-startdate 20980101000000Z -enddate 20990101000000Z" },
    expired_ca: Refused { ca_dates: EXPIRED },
    expired_leaf_in_the_ca_file: Refused { dates: EXPIRED, trusts_leaf: true },
}
