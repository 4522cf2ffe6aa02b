//! The init learns why etcd died wherever etcd logs, and each line goes only where the user sent it.

use std::fs;
use std::os::unix::net::UnixDatagram;

use crate::support::*;

crate::on_each_version!(a_full_disk_is_waited_out_when_etcd_logs_to_standard_output);

/// In every format, etcd logs this line at each start.
const ETCD_LINE: &str = "ready to serve client requests";

/// A lone member on a small disk, whose standard output is the file `stdout` in its home.
fn logging_to(outputs: &str, version: &str) -> Cluster {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster[0].prelude = "mkdir data; mount -t tmpfs -o size=300m tmpfs data; exec >>stdout".into();
    cluster.set("ETCD_LOG_OUTPUTS", outputs);
    cluster
}

fn waits_out_a_full_disk(cluster: &mut Cluster) {
    let ids = cluster.form(1);
    let filler = format!("/proc/{}/root{}/filler", cluster[0].pid(), cluster[0].data_dir().display());
    assert!(fs::write(&filler, vec![1; 200 << 20]).is_err());
    until("a write finds the disk full", || {
        let _fails_once_etcd_has_died = cluster.access.put(cluster[0].client_url(), "key", &"x".repeat(1 << 20));
        cluster[0].log().contains("etcd exited")
    });
    cluster[0].logs(&["Waiting: etcd ran out of disk"]);
    fs::remove_file(filler).unwrap();
    assert_eq!(cluster.settles(0..1), ids);
}

fn read(member: &Member, name: &str) -> String {
    fs::read_to_string(member.home.join(name)).unwrap()
}

fn a_full_disk_is_waited_out_when_etcd_logs_to_standard_output(version: &str) {
    let mut cluster = logging_to("stdout", version);
    waits_out_a_full_disk(&mut cluster);
    assert!(read(&cluster[0], "stdout").contains("no space left") && !cluster[0].log().contains(ETCD_LINE));
}

#[test]
fn a_full_disk_is_waited_out_when_the_log_file_is_on_it() {
    let mut cluster = logging_to("data/etcd.log", main_etcd());
    waits_out_a_full_disk(cluster.set("ETCD_ENABLE_LOG_ROTATION", "true"));
    assert!(read(&cluster[0], "stdout").is_empty() && !cluster[0].log().contains(ETCD_LINE));
}

#[test]
fn a_full_disk_is_waited_out_when_etcd_logs_to_the_journal() {
    let mut cluster = logging_to("systemd/journal", main_etcd());
    let journal = UnixDatagram::bind(cluster[0].home.join("journal")).unwrap();
    std::thread::spawn(move || while journal.recv(&mut [0]).is_ok() {});
    // Only the member's mount namespace has this `/run`.
    cluster[0].prelude += r#"; mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/journal; ln -s "$PWD/journal" /run/systemd/journal/socket"#;
    waits_out_a_full_disk(&mut cluster);
}

#[test]
fn damage_that_only_etcd_sees_is_heard_through_any_output_and_no_line_is_doubled() {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_SNAPSHOT_COUNT", "10").form(1);
    (0..30).for_each(|_| _ = cluster.put(0, "key", "value"));
    // No WAL file now starts before the newest raft snapshot.
    let wal = cluster.stop(0..1, SIGTERM)[0].wal();
    fs::rename(&wal, wal.with_file_name("0000000000000000-00000000000fffff.wal")).unwrap();
    std::os::unix::fs::symlink("/dev/stdout", cluster[0].home.join("link")).unwrap();
    cluster[0].prelude = ": >file; exec >stdout".into();

    for (outputs, expected) in [
        ("stdout", [1, 0]),
        ("file", [0, 1]),
        ("stdout,file", [1, 1]),
        ("/dev/stdout", [1, 0]),
        ("link", [1, 0]),
        ("/dev/null", [0, 0]),
    ] {
        cluster[0].set("ETCD_LOG_OUTPUTS", outputs).start().logs(&["data is damaged", "wal: file not found"]);
        cluster[0].stop(SIGTERM);
        let fatal_lines = |text: String| text.matches(r#""level":"fatal""#).count();
        assert_eq!(["stdout", "file"].map(|name| fatal_lines(read(&cluster[0], name))), expected, "{outputs}");
        assert_eq!(fatal_lines(cluster[0].log()), 0, "{outputs}");
    }
}
