//! Stores that several clusters use, or that hold more than one history.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use super::*;

fn recovering() -> Cluster {
    let mut cluster = Cluster::plain(1);
    cluster.set("ETCD_DISASTER_RECOVERY", "yes");
    cluster
}

fn beside(owner: &Cluster) -> Cluster {
    let mut cluster = recovering();
    cluster.set("ETCD_SNAPSHOTS_DIR", owner.path("snapshots"));
    cluster
}

/// Leaves the store as the first release, or another tool, writes it.
fn forget_timelines(cluster: &Cluster) {
    fs::remove_dir_all(cluster.path("snapshots/.etcd-init/timelines")).unwrap();
}

#[test]
fn with_a_schedule_and_recovery_off_the_loss_of_every_volume_is_waited_out() {
    let mut cluster = Cluster::plain(2);
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1s").form_until_ready(2);
    is_shipped(&cluster, cluster.put(0, "key", "saved"));
    lose_all_volumes(&mut cluster, 2).start(0..2)[0].logs(&["Waiting", "shows that one used this store", "reset"]);
    assert!(!cluster[0].has_data());
    cluster[1].run(&["snapshot", "restore", "--yes"]).succeeds();
    assert_eq!(cluster.get(0, "key").as_deref(), Some("saved"));

    // Another cluster's files are no sign.
    let mut other = Cluster::plain(1);
    other.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1h").set("ETCD_SNAPSHOTS_DIR", cluster.path("snapshots"));
    cluster.stop(0..2, SIGKILL);
    other.form(1);
    assert_eq!(other.get(0, "key"), None);
}

#[test]
fn of_two_clusters_in_one_directory_a_wiped_one_gets_its_own_data() {
    for has_timelines in [true, false] {
        let mut ours = recovering();
        let mut theirs = beside(&ours);
        ours.form_until_ready(1);
        theirs.form_until_ready(1);
        ours.put(0, "key", "ours");
        ours.save(0);
        (0..20).for_each(|_| _ = theirs.put(0, "key", "theirs"));
        theirs.save(0);
        theirs.stop(0..1, SIGKILL);
        lose_all_volumes(&mut ours, 1);
        if !has_timelines {
            forget_timelines(&ours);
        }
        ours.form(1);
        assert_eq!(ours.get(0, "key").as_deref(), Some("ours"));
    }
}

#[test]
fn one_that_was_wiped_before_its_first_save_waits_and_takes_no_strangers_snapshot() {
    let mut ours = recovering();
    let mut theirs = beside(&ours);
    ours.form_until_ready(1);
    theirs.form_until_ready(1);
    until("both have a timeline", || timelines(&ours).len() == 2);
    theirs.save(0);
    theirs.stop(0..1, SIGKILL);
    lose_all_volumes(&mut ours, 1)[0].start().logs(&["Waiting", "timelines/", "shows that one used this store"]);
}

#[test]
fn a_new_cluster_neither_founds_from_a_running_ones_store_nor_prunes_it() {
    for has_timelines in [true, false] {
        let mut running = Cluster::plain(1);
        running.form_until_ready(1);
        running.put(0, "key", "theirs");
        let snapshots = [running.save(0), running.save(0)];
        if !has_timelines {
            forget_timelines(&running);
        }
        let mut new = beside(&running);
        new.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").form(1);
        assert_eq!(new.get(0, "key"), None);
        new[0].run(&["snapshot", "prune"]).succeeds();
        (0..3).for_each(|_| drop(new.save(0)));
        assert!(snapshots.iter().all(|path| fs::exists(path).unwrap()));
    }
}

#[test]
fn an_owner_that_cannot_be_reached_is_known_by_its_heartbeat_and_one_that_is_gone_is_succeeded() {
    let mut running = recovering();
    running.form_until_ready(1);
    running.put(0, "key", "theirs");
    running.save(0);
    until("it has a heartbeat", || timelines(&running)[0]["heartbeat_seconds"] == 10);
    let mut new = beside(&running);
    new[0].prelude =
        r#"set -- unshare --net sh -c 'PATH=$PATH:/usr/sbin ip link set lo up; exec "$@"' - "$@""#.to_owned();
    new[0].start().logs(&["Waiting", "may still run"]);
    new[0].logs(&["Started etcd"]);
    assert!(!new[0].log().contains("Restoring"));
    until("it has a timeline", || timelines(&running).len() == 2);

    // Two that are gone fit new machines equally.
    new.stop(0..1, SIGKILL);
    running.stop(0..1, SIGKILL);
    let mut third = beside(&running);
    let id = listed(&running[0])[0]["timeline"].as_str().unwrap().to_owned();
    third[0].start().logs(&["Waiting", "several timelines", &id, running[0].peer_url(), new[0].peer_url()]);
    let others = running.path("snapshots/.etcd-init/timelines").read_dir().unwrap().map(|file| file.unwrap().path());
    others.filter(|path| !path.to_string_lossy().contains(&id)).for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(third.get(0, "key").as_deref(), Some("theirs"));
}

#[test]
fn a_clone_that_shares_the_store_neither_outranks_nor_prunes_its_original() {
    let mut original = recovering();
    original.form_until_ready(1);
    original.put(0, "key", "the original's");
    let snapshot = original.save(0);
    let mut clone = beside(&original);
    clone.set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0")[0].run(&["reset", "--from", &snapshot, "--yes"]).succeeds();
    clone.form_until_ready(1);
    clone.put(0, "key", "the clone's");
    (0..2).for_each(|_| drop(clone.save(0)));
    for (cluster, value) in [(&mut original, "the original's"), (&mut clone, "the clone's")] {
        lose_all_volumes(cluster, 1).form(1);
        assert_eq!(cluster.get(0, "key").as_deref(), Some(value));
    }
}

#[test]
fn a_recovery_keeps_its_past_though_the_store_never_heard_of_its_members() {
    let mut cluster = Cluster::plain(2);
    cluster.form_until_ready(2);
    cluster.put(0, "key", "saved");
    cluster.save(0);
    for index in 0..2 {
        cluster[index].run(&["prestop"]).succeeds();
        cluster.stop(index..index + 1, SIGTERM).start(index..index + 1).settles(0..2);
    }
    cluster.stop(0..2, SIGTERM).wipe(1..2).set("ETCD_DISASTER_RECOVERY", "yes").form_until_ready(2);
    until("the new cluster has a timeline", || timelines(&cluster).len() == 2);
    assert!(timelines(&cluster).iter().any(|timeline| timeline["parent"].is_object()), "{:?}", timelines(&cluster));
    lose_all_volumes(&mut cluster, 2).form(2);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("saved"));
}

#[test]
fn after_every_volume_went_back_in_time_the_live_history_wins() {
    for is_by_etcdctl in [false, true] {
        let mut cluster = recovering();
        cluster.form_until_ready(1);
        let image = cluster.stop(0..1, SIGTERM).path("image");
        copy_tree(&cluster[0].data_dir(), &image);
        cluster.form_until_ready(1);
        (0..20).for_each(|_| _ = cluster.put(0, "key", "abandoned"));
        for name in ["db-1", "db-2"] {
            if is_by_etcdctl { drop(cluster.save_snapshot(0, name)) } else { drop(cluster.save(0)) }
        }
        lose_all_volumes(&mut cluster, 1);
        copy_tree(&image, &cluster[0].data_dir());
        cluster[0].start().logs(&["has writes that this cluster lacks"]);
        assert!(listed(&cluster[0]).iter().all(|row| row["state"] == "abandoned"));
        for value in ["live, earlier", "live"] {
            cluster.put(0, "key", value);
            cluster.save(0);
        }
        assert_eq!(listed(&cluster[0]).iter().map(|row| row["state"].clone()).collect::<Vec<_>>(), ["unchecked"; 2]);
        lose_all_volumes(&mut cluster, 1).form(1);
        assert_eq!(cluster.get(0, "key").as_deref(), Some("live"));
    }
}

#[test]
fn after_a_reset_from_an_older_snapshot_a_recovery_does_not_undo_that() {
    let mut cluster = recovering();
    cluster.form_until_ready(1);
    cluster.put(0, "key", "wanted");
    let wanted = cluster.save(0);
    cluster.put(0, "key", "a mistake");
    cluster.save(0);
    cluster[0].run(&["reset", "--from", &wanted, "--yes"]).succeeds();
    until("it has a new timeline", || timelines(&cluster).len() == 2);
    lose_all_volumes(&mut cluster, 1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("wanted"));
}

#[test]
fn neither_a_damaged_file_nor_a_strangers_satisfies_the_schedule_or_the_metric() {
    let mut cluster = Cluster::plain(1);
    let mut stranger = beside(&cluster);
    cluster.with_http().form_until_ready(1);
    stranger.form_until_ready(1);
    stranger.save(0);
    fs::rename(stranger.save_snapshot(0, "db-theirs"), cluster.path("snapshots/db-theirs")).unwrap();
    cluster.put(0, "key", "a value");
    for flipped in [PathBuf::from(cluster.save(0)), cluster.save_snapshot(0, "db-flipped")] {
        // A file's time moves in steps, and must come to differ from its sidecar's.
        let saved_at = std::time::SystemTime::now();
        until("it is changed", || {
            patch(&flipped, |file| places(file, " value").next().unwrap() - 1, b"A");
            flipped.metadata().unwrap().modified().unwrap() > saved_at
        });
    }
    fs::write(cluster.path("snapshots/db-notes"), "notes").unwrap();
    cluster.stop(0..1, SIGTERM).form(1);
    assert!((0..3).all(|_| metric(&cluster[0], "last_snapshot_timestamp_seconds").is_none()));

    cluster.stop(0..1, SIGTERM).set("ETCD_INIT_SNAPSHOT_INTERVAL", "3650d")[0]
        .start()
        .logs(&["Saved the scheduled snapshot"]);
    until("the metric shows it", || metric(&cluster[0], "last_snapshot_timestamp_seconds").is_some());
}

/// Relays plain HTTP to S3. `on_answer` gets each connection's request so far, and says after how many bytes of the
/// answer the connection breaks.
fn relay(cluster: &mut Cluster, s3: &S3, on_answer: impl Fn(&str) -> u64 + Clone + Send + 'static) {
    let (address, server) = (cluster.address(201), (s3.server.address.clone(), S3::PORT));
    let listener = cluster.listen(&address, S3::PORT);
    cluster.set("AWS_ENDPOINT_URL", format!("http://{address}:{}", S3::PORT));
    let serve = move |mut caller: TcpStream| -> std::io::Result<()> {
        let (mut s3, mut head) = (TcpStream::connect(&server)?, Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            caller.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let head = String::from_utf8_lossy(&head).replacen("\r\n", "\r\nconnection: close\r\n", 1);
        s3.write_all(head.as_bytes())?;
        let (mut body, mut onward) = (caller.try_clone()?, s3.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut body, &mut onward));
        std::io::copy(&mut s3.take(on_answer(&head)), &mut caller)?;
        caller.shutdown(Shutdown::Both)
    };
    std::thread::spawn(move || {
        for (caller, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
            std::thread::spawn(move || serve(caller));
        }
    });
}

#[test]
fn a_download_that_breaks_again_and_again_is_resumed_each_time() {
    let mut cluster = Cluster::plain(1);
    let s3 = maybe_in_s3(&mut cluster, true).unwrap();
    cluster.form(1);
    cluster.fill(0, 1);
    let saved = cluster.save(0);
    relay(&mut cluster, &s3, |_| 100_000);
    cluster[0].run(&["snapshot", "verify", &saved]).succeeds();
}

#[test]
fn checksums_and_server_side_encryption_are_asked_for_with_each_write() {
    let mut cluster = Cluster::plain(1);
    let mut s3 = S3::new(&cluster, false);
    s3.server.set("MINIO_KMS_SECRET_KEY", format!("key:{}=", "A".repeat(43)));
    s3.start().serve(&mut cluster, "prod");
    let (sender, requests) = std::sync::mpsc::channel();
    relay(&mut cluster, &s3, move |head| sender.send(head.to_owned()).map_or(0, |()| u64::MAX));
    cluster.set("ETCD_INIT_S3_CHECKSUM", "yes").set("ETCD_INIT_S3_SSE", "AES256").form(1);
    cluster.save(0);
    let writes: Vec<_> = requests.try_iter().filter(|head| head.starts_with("PUT")).collect();
    let has_both = |head: &String| {
        head.contains("x-amz-checksum-sha256: ") && head.contains("x-amz-server-side-encryption: AES256")
    };
    assert!(writes.len() >= 3 && writes.iter().all(has_both), "{writes:?}");
    cluster[0]
        .set("ETCD_INIT_S3_KMS_KEY_ID", "key")
        .run(&["snapshot", "save"])
        .fails_saying(&["ETCD_INIT_S3_SSE", "aws:kms"]);
}

#[test]
fn a_consoles_folder_object_is_no_snapshot() {
    let mut cluster = recovering();
    let mut s3 = S3::new(&cluster, false);
    s3.start().serve(&mut cluster, "db-backups");
    s3.make_folder("db-backups");
    s3.put(["db-backups/db-old_$folder$".to_owned()], b"");
    assert!(listed(&cluster[0]).is_empty());
    cluster.form(1);
}
