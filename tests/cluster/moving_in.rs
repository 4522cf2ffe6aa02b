//! What users of other images bring along: script names, and data in other places.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::*;

fn script(member: &Member, name: &str) -> Command {
    let link = member.home.join(name);
    let _may_be_there = symlink(INIT, &link);
    member.in_namespace(link)
}

#[test]
fn links_act_as_the_scripts_that_they_are_named_after() {
    let mut cluster = Cluster::new(1, at_least_3_5(), Security::Password);
    Ran::of(&mut script(&cluster[0], "healthcheck.sh")).fails_saying(&["no init runs", "no etcd serves"]);
    let mut entrypoint = script(&cluster[0], "entrypoint.sh");
    entrypoint.args(["/opt/bitnami/scripts/etcd/run.sh", "-snapshot-count", "77"]);
    cluster[0].spawn(entrypoint).becomes_ready();
    assert_eq!(cluster[0].etcd_start_line()["snapshot-count"], 77);
    for name in ["healthcheck.sh", "prestop.sh", "preupgrade.sh", "snapshot.sh", "snapshot.sh"] {
        Ran::of(script(&cluster[0], name).arg("ignored")).succeeds();
    }
    let saved = cluster[0].run(&["snapshot", "verify", "--json"]).succeeds().json();
    let lengths: Vec<_> = saved.as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().len()).collect();
    assert!(lengths.len() == 2 && lengths.contains(&"db-2026-01-01_00-00".len()), "{saved}");

    // Any other command runs unchecked, a script of the user's with one of these names too.
    fs::create_dir(cluster.path("own")).unwrap();
    symlink("/bin/echo", cluster.path("own/run.sh")).unwrap();
    cluster[0].set("ETCD_ELECTION_TIMEOUT", "never");
    let ran = Ran::of(script(&cluster[0], "entrypoint.sh").arg(cluster.path("own/run.sh")).arg("mine"));
    assert_eq!(ran.succeeds().out, "mine\n");
}

#[test]
fn setup_returns_and_leaves_even_a_plain_etcd_with_a_password() {
    let mut cluster = Cluster::new(1, main_etcd(), Security::Password);
    cluster[0].set("ETCD_ELECTION_TIMEOUT", "never");
    Ran::of(&mut script(&cluster[0], "setup.sh")).fails_saying(&["ETCD_ELECTION_TIMEOUT"]);
    assert!(!cluster[0].data_dir().exists());
    cluster[0].unset("ETCD_ELECTION_TIMEOUT");
    (0..2).for_each(|_| drop(Ran::of(&mut script(&cluster[0], "setup.sh")).succeeds()));

    cluster[0].start_bare();
    cluster.put(0, "key", "value");
    assert!(Access::default().put(cluster[0].client_url(), "key", "").unwrap_err().contains("user name is empty"));
    Ran::of(&mut script(&cluster[0], "healthcheck.sh")).succeeds();

    // With peers it neither waits for them nor founds.
    Ran::of(&mut script(&cluster.list(1..4)[1], "setup.sh")).succeeds();
    assert!(!cluster[1].has_data());
}

#[test]
fn data_is_found_where_a_config_file_had_etcd_put_it() {
    let mut cluster = Cluster::plain(1);
    cluster.form(1);
    cluster.put(0, "key", "value");
    cluster.stop(0..1, SIGTERM);
    let (file, mut place) = (cluster.path("own.yaml"), cluster[0].data_dir());
    for (text, directory) in [
        ("data-dir: by-file", "by-file"),
        ("name: filed", "filed.etcd"),
        ("log-level: info", "default.etcd"),
        ("", "m-0.etcd"),
    ] {
        fs::write(&file, text).unwrap();
        let next = cluster[0].home.join(directory);
        fs::rename(std::mem::replace(&mut place, next), &place).unwrap();
        cluster.set("ETCD_CONFIG_FILE", &file).form(1);
        cluster[0].logs(&["WARN", "ETCD_DATA_DIR", &format!("{directory} is used")]);
        assert_eq!(cluster.get(0, "key").as_deref(), Some("value"));
        cluster[0].becomes_ready();
        cluster.stop(0..1, SIGTERM);
        assert!(!cluster[0].data_dir().exists());
    }

    copy_tree(&place, &cluster[0].data_dir());
    fs::remove_dir_all(cluster[0].data_dir().join("etcd-init")).unwrap();
    let before = listing(&cluster[0].home);
    cluster[0].run(&[]).fails_saying(&["there is data in", "m-0.etcd and in", "m-0/data"]);
    assert_eq!(listing(&cluster[0].home), before);
}
