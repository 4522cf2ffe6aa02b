//! Passwords, users and CAs that change while the cluster runs, or while it is lost.

mod authorities;
mod root;
mod stores;
mod strangers;
mod users;

use std::fs;
use std::path::{Path, PathBuf};

use crate::backups::metric;
use crate::support::*;

const NEW_PASSWORD: &str = "quince 'jam' $9";
const APP_PASSWORD: &str = "damson;tart 3";
const USERS: &str = "roles:
  - name: app
    grants:
      - {prefix: written/, access: readwrite}
users:
  - {name: app, passwordFile: app-password, roles: [app]}
";

/// At once, as a kubelet does.
fn replace(path: &Path, text: impl AsRef<[u8]>) {
    fs::write(path.with_extension("next"), text).unwrap();
    fs::rename(path.with_extension("next"), path).unwrap();
}

fn password_file(cluster: &Cluster, index: usize) -> PathBuf {
    cluster.path(&format!("password-{index}"))
}

/// Each member has a file of its own, so that they can see a change at different times.
fn with_password_files(size: usize, version: &str, security: Security) -> Cluster {
    let mut cluster = Cluster::new(size, version, security);
    for index in 0..size {
        let file = password_file(&cluster, index);
        replace(&file, format!("{PASSWORD}\n"));
        cluster[index].unset("ETCD_ROOT_PASSWORD").set("ETCD_ROOT_PASSWORD_FILE", file);
    }
    cluster.with_http();
    cluster
}

/// Gives the application's access.
fn with_app(cluster: &mut Cluster) -> Access {
    let (users, password) = (cluster.path("users.yaml"), cluster.path("app-password"));
    replace(&users, USERS);
    replace(&password, APP_PASSWORD);
    cluster.set("ETCD_INIT_USERS_FILE", users);
    Access { user: Some(("app".to_owned(), password)), ..cluster.access.clone() }
}

fn writer_as(access: &Access, cluster: &Cluster, size: usize) -> Writer {
    let writer =
        Writer::start(access.clone(), cluster.members[..size].iter().map(|it| it.client_url().into()).collect());
    writer.makes_progress();
    writer
}

fn is_pending(member: &Member, kind: &str) -> bool {
    metric(member, &format!(r#"credentials_pending{{kind="{kind}"}}"#)).unwrap() == 1.0
}

fn starts_of(member: &Member) -> usize {
    member.log().matches("Started etcd as process").count()
}

#[track_caller]
fn root_gets(cluster: &mut Cluster, password: &str) {
    cluster.access.password = Some(password.to_owned());
    cluster.get(0, "any");
}

/// In no log or argument list, in no file that the init keeps, and in none in the store but the backups themselves.
#[track_caller]
fn leaks_none_of(cluster: &Cluster, secrets: &[&str]) {
    fn files_under(path: &Path) -> Vec<PathBuf> {
        path.read_dir()
            .map_or(vec![path.into()], |all| all.flatten().flat_map(|one| files_under(&one.path())).collect())
    }
    let mut files = files_under(&cluster.path("snapshots/.etcd-init"));
    for member in cluster.members.iter().filter(|member| member.is_started()) {
        files.extend([member.home.with_extension("log"), member.home.join("etcd.yaml")]);
        files.extend(files_under(&member.data_dir().join("etcd-init")));
        files.extend([member.pid(), member.etcd_pid()].map(|pid| PathBuf::from(format!("/proc/{pid}/cmdline"))));
    }
    for file in files.iter().filter(|file| !file.to_string_lossy().contains("set-aside")) {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        assert!(secrets.iter().all(|secret| !text.contains(secret)), "a secret is in {}", file.display());
    }
}
