//! What an operator reads: the log of a healthy cluster, `status` and `reset`.

use crate::support::*;

/// The init's own, in the first three members' whole logs.
fn warnings(cluster: &Cluster) -> Vec<String> {
    let logs = cluster.members[..3].iter().map(Member::whole_log).collect::<String>();
    let is_warning =
        |line: &&str| line.contains("[etcd-init]") && (line.contains(" WARN ") || line.contains(" ERROR "));
    logs.lines().filter(is_warning).map(str::to_owned).collect()
}

#[test]
fn a_healthy_install_replacement_and_recovery_warn_only_of_what_may_be_lost() {
    // A recovery on 3.4 also warns, rightly, that the revision may go back.
    let mut cluster = crate::backups::shipping_cluster(3, at_least_3_5(), Security::Full);
    cluster.set("ETCD_INIT_SNAPSHOT_INTERVAL", "1h").form_until_ready(3);
    let is_well = |cluster: &Cluster| {
        crate::backups::is_shipped(cluster, cluster.put(0, "key", "value"));
        until("all is well", || cluster[0].run(&["status"]).out.contains("has quorum, and nothing needs attention"));
    };
    is_well(&cluster);
    cluster.stop(1..2, SIGTERM).wipe(1..2).start(1..2).settles(0..3);
    is_well(&cluster);
    assert_eq!(warnings(&cluster), [""; 0]);

    for lost in [0..2, 0..3] {
        cluster.stop(lost.clone(), SIGTERM).wipe(lost.clone()).start(lost).settles(0..3);
        is_well(&cluster);
    }
    let (of_loss, others): (Vec<_>, Vec<_>) =
        warnings(&cluster).into_iter().partition(|line| line.contains("Restoring"));
    assert!(!of_loss.is_empty() && others.is_empty(), "{others:#?}");
}

#[test]
fn status_gives_the_verdict_and_the_facts_on_its_first_screen() {
    let mut cluster = crate::backups::shipping_cluster(3, main_etcd(), Security::Full);
    cluster.form_until_ready(3);
    let revision = cluster.put(0, "key", "value");
    crate::backups::is_shipped(&cluster, revision);
    let text = cluster.stop(2..3, SIGTERM)[0].run(&["status"]).succeeds().out;
    let screen = text.lines().take(12).collect::<Vec<_>>().join("\n");
    for words in [
        "has quorum, but needs attention",
        "No answer from m-2",
        r#"Runbook: "A dead node""#,
        "2 of 3 voters answer",
        &format!("Revision        {revision}"),
        "% of the quota of 2.0 GiB",
        "any moment since",
        "the first to end is",
        "Authentication  on",
    ] {
        assert!(screen.contains(words), "no {words:?} in:\n{text}");
    }
}

#[test]
fn reset_follows_its_work_to_the_end() {
    let mut cluster = Cluster::plain(3);
    cluster.form_until_ready(3);
    let snapshot = cluster.save(0);
    cluster.put(0, "key", "a mistake");
    let told = cluster[1].run(&["reset", "--from", &snapshot, "--yes"]).succeeds().out;
    let entries = cluster.access.members(cluster[1].client_url()).unwrap();
    assert!(
        told.contains(&format!("Done. The new cluster, {:x}, serves at revision", entries[0].cluster_id)),
        "{told}"
    );
    assert_eq!(cluster.get(1, "key"), None);
}
