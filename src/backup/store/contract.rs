//! What every store must do, checked on a directory and on a real S3 server.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::Store;
use crate::config::{Location, Settings};

fn names(store: &Store, folder: &str) -> Vec<String> {
    store.list_folder(folder).unwrap().into_iter().map(|item| item.name).collect()
}

/// `neighbour` lies beside `store`, under a name that begins alike.
fn keeps_the_contract(store: &Store, neighbour: &Store) {
    assert!(names(store, "").is_empty() && names(store, "log/a").is_empty());
    assert!(store.read("missing").unwrap().is_none() && store.delete("missing").is_ok());

    neighbour.write_small("db-theirs", b"theirs").unwrap();
    let odd = "db-1 ünï'code; $(x)+%20";
    for (name, text) in [("db-2", "first"), ("db-2", "second"), (odd, ""), ("log/a/part", "nested")] {
        store.write_whole(name, text.as_bytes()).unwrap();
        assert_eq!(store.read_small(name).unwrap().unwrap(), text.as_bytes());
    }
    assert_eq!((names(store, ""), names(store, "log/a")), (vec![odd.to_owned(), "db-2".into()], vec!["part".into()]));
    assert!(names(store, "log").is_empty() && store.read("log").unwrap().is_none());

    // More than one part of an upload.
    let large: Vec<_> = (0..9_u32 << 20).map(|at| (at % 251) as u8).collect();
    for is_finished in [false, true] {
        let mut upload = store.create("db-3", 0).unwrap();
        upload.write_all(&large).unwrap();
        assert!(store.read("db-3").unwrap().is_none());
        if is_finished {
            upload.finish().unwrap();
        } else {
            drop(upload);
            assert_eq!(names(store, "").len(), 2);
        }
    }
    let (stored, mut read) = (store.read("db-3").unwrap().unwrap(), Vec::new());
    stored.body.into_reader().read_to_end(&mut read).unwrap();
    assert!(read == large && stored.item.bytes == large.len() as u64);
    assert_eq!(
        store.list().unwrap().pop().map(|item| (item.name, item.bytes)),
        Some((stored.item.name, stored.item.bytes))
    );

    [odd, "db-2", "db-3", "log/a/part"].iter().for_each(|name| store.delete(name).unwrap());
    assert!(names(store, "").is_empty() && names(store, "log/a").is_empty());
    assert_eq!(names(neighbour, ""), ["db-theirs"]);
}

async fn check(place: String, variables: Vec<(&'static str, String)>) {
    let variables: Vec<(OsString, OsString)> = variables.into_iter().map(|(a, b)| (a.into(), b.into())).collect();
    let checking = tokio::task::spawn_blocking(move || {
        let settings = Settings::load(&variables, &[]).0;
        let at = |text: &str| Store::new(&Location::parse(text).unwrap(), &settings, Default::default()).unwrap();
        let (store, began) = (at(&place), Instant::now());
        while let Err(error) = store.list() {
            assert!(began.elapsed() < Duration::from_secs(90), "the server never came up: {error:#}");
        }
        keeps_the_contract(&store, &at(&format!("{place}2")));
    });
    checking.await.unwrap();
}

#[tokio::test]
async fn a_directory_keeps_the_contract() {
    let parent = tempfile::tempdir().unwrap();
    check(parent.path().join("prod").display().to_string(), Vec::new()).await;
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
async fn s3_keeps_the_contract_also_with_checksums_and_server_side_encryption() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(home.path().join("data/with.dots")).unwrap();
    let address = TcpListener::bind("127.99.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut minio = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin/minio"));
    minio
        .args(["server", "--address", &address, "data"])
        .current_dir(&home)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    minio.env_clear().env("HOME", home.path()).env("MINIO_KMS_SECRET_KEY", format!("key:{}=", "A".repeat(43)));
    minio.envs([("MINIO_ROOT_USER", "tester"), ("MINIO_ROOT_PASSWORD", "plum/stone+41"), ("MINIO_CI_CD", "on")]);
    let minio = minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]).spawn();
    let _server = Server(minio.expect("MinIO is missing; run scripts/test, which fetches it"));
    let extras =
        [("ETCD_INIT_S3_CHECKSUM", "no"), ("ETCD_INIT_S3_CHECKSUM", "yes"), ("ETCD_INIT_S3_KMS_KEY_ID", "key")];
    for (number, extra) in extras.into_iter().enumerate() {
        let endpoint = format!("http://{address}");
        let keys = [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "plum/stone+41")];
        let variables = keys.into_iter().chain([("AWS_ENDPOINT_URL", endpoint.as_str()), extra]);
        check(format!("s3://with.dots/{number}/prod"), variables.map(|(a, b)| (a, b.to_owned())).collect()).await;
    }
}
