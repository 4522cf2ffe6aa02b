//! A log that is damaged, and an init that is killed while it changes the store.

use std::fs;

use super::*;

/// Stopped, with one base, and a segment or more for each of the values 0 to 3. Gives the segments that have value 2.
fn with_four_shipments() -> (Cluster, Vec<PathBuf>) {
    let mut cluster = formed(1, at_least_3_5(), Security::Plain);
    (0..4).for_each(|number| is_shipped(&cluster, cluster.put(0, "key", &format!("value {number}"))));
    cluster.stop(0..1, SIGKILL);
    let has_third = |path: &PathBuf| places(&fs::read(path).unwrap(), "value 2").next().is_some();
    let third = segments(&cluster).into_iter().filter(has_third).collect();
    (cluster, third)
}

#[test]
fn a_missing_cut_or_flipped_segment_ends_a_restore_there_and_is_named() {
    let (mut cluster, third) = with_four_shipments();
    let (path, whole) = (&third[0], fs::read(&third[0]).unwrap());
    let end = listed(&cluster[0])[0]["restorable_revision"].to_string();
    let mut flipped = whole.clone();
    flipped[places(&whole, "value 2").next().unwrap() + 6] = b'7';
    let name = path.file_name().unwrap().to_str().unwrap();
    for (bytes, words) in
        [(None, "hole"), (Some(&whole[..whole.len() - 9]), name), (Some(&[]), name), (Some(&flipped), name)]
    {
        bytes.map_or_else(|| fs::remove_file(path), |bytes| fs::write(path, bytes)).unwrap();
        let read = cluster[0].run(&["snapshot", "get", "key"]).succeeds();
        assert!(
            read.out == "key\nvalue 1\n" && read.err.contains("ends early") && read.err.contains(words),
            "{}",
            read.err
        );
        cluster[0].run(&["snapshot", "get", "key", "--to-revision", &end]).fails_saying(&[words]);
        cluster[0].run(&["snapshot", "get", "key", "--to-time", "now"]).fails_saying(&[words]);
        cluster[0].run(&["snapshot", "drill"]).fails_saying(&[words]);
        cluster[0].run(&["snapshot", "verify"]).fails_saying(&["1 of 2"]);
    }
    cluster.wipe(0..1).form(1);
    cluster[0].logs(&["ends early", name, "Later writes are lost"]);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("value 1"));
}

#[test]
fn the_running_cluster_closes_a_hole_that_someone_else_made() {
    let (mut cluster, third) = with_four_shipments();
    fs::remove_file(&third[0]).unwrap();
    cluster.start(0..1)[0].logs(&["has a hole"]);
    has_base(&cluster);
    assert_eq!(past_keys(&cluster[0], &["key"]), "key\nvalue 3\n");
}

#[test]
fn a_damaged_base_gives_way_to_the_one_before_it_with_no_loss() {
    let mut cluster = formed(1, at_least_3_5(), Security::Plain);
    cluster.put(0, "key", "in the snapshot");
    let newer = PathBuf::from(cluster.save(0));
    is_shipped(&cluster, cluster.put(0, "key", "in the log"));
    patch(&newer, |file| places(file, "in the snapshot").next().unwrap(), b"X");
    cluster[0].run(&["snapshot", "drill"]).fails_saying(&["hash does not match"]);
    lose_all_volumes(&mut cluster, 1).form(1);
    assert_eq!(cluster.get(0, "key").as_deref(), Some("in the log"));
}

/// The revisions agree, so no checkpoint can show this.
#[test]
fn a_drill_finds_a_snapshot_whose_data_is_not_what_the_log_gives() {
    let mut cluster = formed(1, at_least_3_5(), Security::Plain);
    is_shipped(&cluster, cluster.put(0, "key", "the true value"));
    cluster.stop(0..1, SIGTERM);
    let mut db = fs::read(cluster[0].db()).unwrap();
    places(&db.clone(), "the true value").for_each(|at| db[at] = b'T');
    fs::write(cluster[0].db(), db).unwrap();
    cluster.form(1);
    is_shipped(&cluster, cluster.put(0, "other", ""));
    cluster.save(0);
    cluster[0].run(&["snapshot", "drill"]).fails_saying(&["gives other data"]);
}

/// Its steps come in an order that the clock decides, and a short window has shipping, merging and pruning among them.
#[test]
fn killed_at_each_step_of_shipping_merging_and_pruning_it_leaves_a_log_that_restores() {
    let mut cluster = shipping_cluster(1, at_least_3_5(), Security::Plain);
    cluster.set("ETCD_INIT_BACKUP_WINDOW", "20s").set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").form_until_ready(1);
    has_base(&cluster);
    let (writer, first_base) = (cluster.writer(), listed(&cluster[0])[0]["location"].clone());
    writer.makes_progress();
    cluster.stop(0..1, SIGKILL);
    let (mut newest, mut has_merged) = (0, false);
    let steps = |calls, count| (0..count).map(move |step| (calls, step));
    for (calls, step) in steps("fsync", 24).chain(steps("unlink", 20)) {
        assert_eq!(cluster[0].cut_at(calls, step).start().exit_code(), 137);
        cluster[0].unset("LD_PRELOAD").run(&["snapshot", "verify"]).succeeds();
        let restored = cluster[0].run(&["snapshot", "get", "written/", "--json", "--keys-only"]).succeeds();
        let (json, err) = (restored.json(), &restored.err);
        assert!(!err.contains("WARN") && json["revision"].as_i64().unwrap() >= newest, "at {calls} {step}: {err}");
        newest = json["revision"].as_i64().unwrap();
        let revisions: Vec<_> =
            json["kvs"].as_array().unwrap().iter().map(|pair| pair["mod_revision"].as_i64().unwrap()).collect();
        assert!(writer.since(0).iter().all(|write| write.revision > newest || revisions.contains(&write.revision)));
        has_merged |= segments(&cluster).iter().any(|path| path.extension().unwrap() == "parts");
    }
    assert!(has_merged && !fs::exists(first_base.as_str().unwrap()).unwrap() && timelines(&cluster).len() == 1);
}

#[test]
fn killed_at_each_step_of_a_prune_the_window_stays_whole() {
    let mut cluster = shipping_cluster(1, at_least_3_5(), Security::Plain);
    cluster.set("ETCD_INIT_BACKUP_WINDOW", "10s").set("ETCD_SNAPSHOT_HISTORY_LIMIT", "0").form_until_ready(1);
    cluster[0].run(&["pause"]).succeeds();
    let writer = cluster.writer();
    until("there is much to prune", || listed(&cluster[0]).len() > 4);
    let last = writer.finish().pop().unwrap();
    is_shipped(&cluster, last.revision);
    cluster.stop(0..1, SIGKILL);
    let (store, kept) = (cluster.path("snapshots"), cluster.path("kept"));
    copy_tree(&store, &kept);
    // The steps before a deletion leave what those after the one before it do.
    for step in (1..).step_by(2) {
        let code = cluster[0].cut_at("unlink", step).run(&["snapshot", "prune"]).code;
        let rows = listed(cluster[0].unset("LD_PRELOAD"));
        assert!(rows[0]["revision"] == last.revision || rows[0]["restorable_revision"] == last.revision, "{rows:?}");
        cluster[0].run(&["snapshot", "verify"]).succeeds();
        if code == 0 {
            assert!(step > 8, "only {step} steps");
            break;
        }
        fs::remove_dir_all(&store).unwrap();
        copy_tree(&kept, &store);
    }
}
