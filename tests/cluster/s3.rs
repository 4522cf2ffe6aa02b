//! Snapshots in a real S3 server.

use std::fs;
use std::io::{Read, Write};

use etcd_client::WatchOptions;
use serde_json::json;

use crate::snapshots::with_identity;
use crate::support::*;

fn with_s3(size: usize, security: Security, with_tls: bool) -> (Cluster, S3) {
    let mut cluster = Cluster::new(size, main_etcd(), security);
    let mut s3 = S3::new(&cluster, with_tls);
    s3.start().serve(cluster.set("ETCD_DISASTER_RECOVERY", "yes"), "prod");
    (cluster, s3)
}

#[test]
fn all_wiped_come_back_from_a_compressed_and_encrypted_object() {
    let (mut cluster, s3) = with_s3(3, Security::Full, true);
    with_identity(&mut cluster, "identity", &[]);
    cluster.set("ETCD_INIT_SNAPSHOT_COMPRESSION", "zstd").form(3);
    let watched = cluster.put(0, "key", "saved");
    cluster[0].run(&["etcdctl", "user", "add", "reader:lime"]).succeeds();
    cluster.save(1);
    assert!(s3.get(&s3.list("prod")[0].0).starts_with(b"age-encryption.org"));

    let mut seen = (0..50).map(|_| cluster.put(0, "key", "not saved")).max().unwrap();
    // The second time, the same snapshot must still end above the first recovery.
    for _ in 0..2 {
        let marker = s3.get("prod/.etcd-init/cluster.json");
        cluster.stop(0..3, SIGKILL).wipe(0..3).form(3);
        assert_eq!(cluster.get(2, "key").as_deref(), Some("saved"));
        let revision = cluster.put(2, "other", "");
        assert!(revision > seen + 1_000_000, "{revision} after {seen}");
        seen = revision;
        until("the store is marked anew", || s3.get("prod/.etcd-init/cluster.json") != marker);
    }

    let url = cluster[1].client_url();
    assert!(Access { password: None, ..cluster.access.clone() }.put(url, "key", "").is_err());
    assert!(cluster[1].run(&["etcdctl", "user", "list"]).succeeds().out.contains("reader"));
    until("an old watch is told that it was compacted", || {
        let told = cluster.access.call(url, async |mut etcd| {
            let mut events = etcd.watch("key", Some(WatchOptions::new().with_start_revision(watched + 1))).await?;
            while events.message().await?.is_some_and(|event| event.compact_revision() == 0) {}
            Ok(())
        });
        told.is_ok()
    });
    let environment = fs::read_to_string(format!("/proc/{}/environ", cluster[0].etcd_pid())).unwrap();
    for text in cluster.members.iter().map(Member::whole_log).chain([environment]) {
        assert!(!text.contains(S3::SECRET) && !text.contains("AGE-SECRET-KEY"));
    }
}

/// Not encrypted: in an unoptimised build that takes seconds for each MiB.
#[test]
fn a_large_snapshot_goes_in_parts() {
    let (mut cluster, s3) = with_s3(1, Security::Plain, true);
    cluster.form(1);
    cluster.fill(0, 9);
    cluster.save(0);
    let (_, tag) = s3.list("prod").pop().unwrap();
    assert!(tag.contains('-'), "not in parts: {tag}");
    cluster[0].run(&["snapshot", "verify"]).succeeds();
}

#[test]
fn a_store_that_is_down_or_refuses_is_unknown_and_not_empty() {
    let (mut cluster, mut s3) = with_s3(1, Security::Plain, false);
    cluster.form(1);
    cluster.put(0, "key", "value");
    let object = cluster.save(0);
    cluster.stop(0..1, SIGKILL).wipe(0..1);
    for (name, value, words) in [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "SignatureDoesNotMatch"),
        ("ETCD_SNAPSHOTS_DIR", "s3://misspelt/prod", "NoSuchBucket"),
    ] {
        cluster[0].set(name, value).start().logs(&["Waiting", "the snapshot store is unknown", words]);
        s3.serve(cluster.stop(0..1, SIGTERM), "prod");
    }
    s3.server.stop(SIGKILL);
    cluster[0].start().logs(&["Waiting", "the snapshot store is unknown", "refused"]);
    assert!(!cluster[0].has_data());
    s3.start();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));

    // Onto a fresh machine, whose init knows nothing of S3.
    cluster.list(1..2)[1].run(&["reset", "--from", &object, "--yes"]).succeeds();
    cluster[1]
        .env
        .retain(|name, _| !["AWS_", "ETCD_SNAPSHOTS", "ETCD_DISASTER"].iter().any(|prefix| name.starts_with(prefix)));
    cluster.start(1..2);
    assert_eq!(cluster.get(1, "key").as_deref(), Some("value"));
}

#[test]
fn two_clusters_that_share_a_bucket_prune_and_restore_only_their_own() {
    let (mut prod, s3) = with_s3(1, Security::Plain, false);
    let mut other = Cluster::plain(1);
    s3.serve(&mut other, "prod2");
    other.form(1);
    (0..20).for_each(|_| _ = other.put(0, "key", "prod2"));
    (0..2).for_each(|_| drop(other.save(0)));
    let theirs = s3.list("prod2");

    // With recovery on it would leave a heartbeat, which a member at another address has to outwait.
    prod.set("ETCD_DISASTER_RECOVERY", "no").form(1);
    (0..2).for_each(|_| drop(prod.save(0)));
    // The member gets another name and address.
    let data_dir = prod.stop(0..1, SIGTERM)[0].data_dir();
    prod.list(1..2)[1].set("ETCD_DATA_DIR", data_dir).start();
    until("the member list follows", || prod.entries(1)[0].peer_urls == [prod[1].peer_url()]);
    prod.put(1, "key", "prod");
    prod.save(1);
    assert_eq!((s3.list("prod").len(), s3.list("prod2")), (2, theirs));

    // Under its first name again, whose older snapshot is the one that has its address.
    prod.stop(1..2, SIGKILL).wipe(0..1).list(0..1).set("ETCD_DISASTER_RECOVERY", "yes").form(1);
    assert_eq!(prod.get(0, "key").as_deref(), Some("prod"));
}

#[test]
fn a_listing_is_read_past_its_first_page_and_by_host_name() {
    let (mut cluster, s3) = with_s3(1, Security::Plain, true);
    s3.put((0..1010).map(|number| format!("prod/a-{number}")), b"");
    cluster.set_hosts(&[(&format!("{}.{}", S3::BUCKET, S3::HOST), &s3.server.address)]);
    cluster.set("AWS_ENDPOINT_URL", format!("{}:{}", S3::HOST, S3::PORT)).set("ETCD_INIT_S3_PATH_STYLE", "no").form(1);
    let object = cluster.save(0);
    assert_eq!(cluster[0].run(&["snapshot", "list", "--json"]).succeeds().json()[0]["location"], object);

    let untrusted = Authority::new(&cluster.path(""), "untrusted");
    cluster[0].set("AWS_CA_BUNDLE", untrusted.path).run(&["snapshot", "list"]).fails_saying(&["certificate"]);
}

#[test]
fn a_request_that_fails_is_tried_again() {
    let (mut cluster, s3) = with_s3(1, Security::Plain, false);
    cluster.set("ETCD_DISASTER_RECOVERY", "no").form(1);
    let address = cluster.address(201);
    let front = cluster.listen(&address, S3::PORT);
    let server = s3.server.address.clone();
    let proxy = std::thread::spawn(move || {
        let (mut first, _) = front.accept().unwrap();
        let proxy = Proxy::new(front, (&server, S3::PORT));
        first.read_exact(&mut [0; 4]).unwrap();
        first.write_all(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
        (proxy, first)
    });
    cluster.set("AWS_ENDPOINT_URL", format!("http://{address}:{}", S3::PORT)).save(0);
    drop(proxy.join().unwrap());
    assert_eq!(s3.list("prod").len(), 1);
}

fn base64url(bytes: &[u8]) -> String {
    use base64::Engine;
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes)
}

/// Serves the two documents of an OpenID provider, and gives a token of its own.
fn identity_provider(cluster: &Cluster) -> (String, String) {
    use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
    let address = cluster.address(201);
    let (random, issuer) = (ring::rand::SystemRandom::new(), format!("http://{address}:{}", S3::PORT));
    let key =
        EcdsaKeyPair::from_pkcs8(&ES256, EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap().as_ref(), &random)
            .unwrap();
    let (x, y) = key.public_key().as_ref()[1..].split_at(32);
    // One document serves as both.
    let document = json!({
        "issuer": issuer,
        "jwks_uri": issuer,
        "keys": [{ "kty": "EC", "crv": "P-256", "kid": "1", "alg": "ES256", "x": base64url(x), "y": base64url(y) }],
    });
    let listener = cluster.listen(&address, S3::PORT);
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let reply = format!("HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{document}");
            let _it_may_have_gone = caller.read(&mut [0; 4096]).and_then(|_| caller.write_all(reply.as_bytes()));
        }
    });
    let expiry = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    let claims = json!({ "iss": issuer, "sub": "etcd", "aud": "etcd", "exp": expiry, "policy": "readwrite" });
    let signed =
        [json!({ "alg": "ES256", "kid": "1" }), claims].map(|part| base64url(part.to_string().as_bytes())).join(".");
    (issuer, format!("{signed}.{}", base64url(key.sign(&random, signed.as_bytes()).unwrap().as_ref())))
}

#[test]
fn a_web_identity_is_exchanged_for_credentials() {
    let mut cluster = Cluster::plain(1);
    let (issuer, token) = identity_provider(&cluster);
    let file = cluster.path("token");
    let mut s3 = S3::new(&cluster, true);
    s3.server.set("MINIO_IDENTITY_OPENID_CONFIG_URL", issuer).set("MINIO_IDENTITY_OPENID_CLIENT_ID", "etcd");
    s3.server.set("MINIO_IDENTITY_OPENID_ROLE_POLICY", "readwrite");
    s3.start().serve(&mut cluster, "prod");
    let role =
        s3.server.logs(&["arn:minio"]).split_whitespace().find(|word| word.starts_with("arn:")).unwrap().to_owned();
    // These keys open nothing, so a success is the identity's.
    cluster.set("AWS_SECRET_ACCESS_KEY", "wrong").set("ETCD_INIT_S3_CREDENTIALS", "web-identity");
    cluster
        .set("AWS_ROLE_ARN", role)
        .set("AWS_WEB_IDENTITY_TOKEN_FILE", &file)
        .set("AWS_ENDPOINT_URL_STS", &s3.url)
        .form(1);

    fs::write(&file, format!("{token}x")).unwrap();
    let refusal = cluster[0].run(&["snapshot", "save"]).fails_saying(&["S3"]).err;
    assert!(!refusal.contains(&token[token.len() - 40..]), "{refusal}");
    fs::write(&file, token).unwrap();
    cluster.save(0);
    assert_eq!(s3.list("prod").len(), 1);
}
