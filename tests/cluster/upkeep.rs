//! A db that fills up, and defragmentation.

use crate::support::*;

const QUOTA: usize = 12 << 20;

crate::on_each_version!(a_full_db_that_is_compacted_takes_writes_again);

fn rewrite(cluster: &Cluster) -> Result<i64, String> {
    cluster.access.put(cluster[0].client_url(), "key", &"x".repeat(1 << 16))
}

fn compact(cluster: &Cluster) {
    let compact = async |mut etcd: etcd_client::Client| {
        let revision = etcd.get("none", None).await?.header().unwrap().revision();
        etcd.compact(revision, Some(etcd_client::CompactionOptions::new().with_physical())).await
    };
    cluster.access.call(cluster[0].client_url(), compact).unwrap();
}

fn sizes(member: &Member) -> Vec<u64> {
    let status = member.run(&["status", "--json"]).succeeds().json();
    status["members"].as_array().unwrap().iter().map(|member| member["db_bytes"].as_u64().unwrap()).collect()
}

/// The members that were defragmented, in order, with the leader marked by a star.
fn order_in(log: &str) -> Vec<String> {
    let name = |rest: &str| rest.replace("the leader ", "*").split(' ').next().unwrap().to_owned();
    log.lines().filter_map(|line| Some(name(line.split_once("Defragmented ")?.1))).collect()
}

fn a_full_db_that_is_compacted_takes_writes_again(version: &str) {
    let mut cluster = Cluster::new(3, version, if version == NEWEST { Security::Full } else { Security::Plain });
    cluster.set("ETCD_QUOTA_BACKEND_BYTES", QUOTA.to_string()).form_until_ready(3);
    let logs = |cluster: &Cluster| cluster.members[..3].iter().map(Member::log).collect::<String>();
    (0..100).for_each(|_| _ = eventually("a write", || rewrite(&cluster)));
    cluster[0].logs(&["WARN", "% of its quota", "Nothing has ever compacted it", "ETCD_AUTO_COMPACTION_RETENTION"]);
    // Large values leave free pages, so a defragmentation may help at first.
    until("the quota is hit for good", || {
        rewrite(&cluster).is_err_and(|error| error.contains("space exceeded"))
            && logs(&cluster).contains("a defragmentation cannot help. Compact the history")
    });
    cluster[0].run(&["health", "ready"]).succeeds();

    compact(&cluster);
    cluster.put(0, "key", "writable");
    assert!(sizes(&cluster[0]).iter().all(|size| *size < QUOTA as u64));
    assert!(order_in(&cluster[cluster.leader(3)].log()).pop().unwrap().starts_with('*'));
}

fn fragment(cluster: &Cluster) {
    (0..190).for_each(|_| _ = eventually("a write", || rewrite(cluster)));
    compact(cluster);
    until("the freed pages show", || {
        cluster.put(0, "other", "");
        let status = cluster[0].run(&["status", "--json"]).succeeds().json();
        status["members"].as_array().unwrap().iter().all(|member| member["db_bytes_in_use"].as_u64() < Some(2 << 20))
    });
}

crate::plain_and_secure!(defrag_goes_one_at_a_time_with_the_leader_last);

fn defrag_goes_one_at_a_time_with_the_leader_last(security: Security) {
    let mut cluster = Cluster::new(3, NEWEST, security);
    cluster.form_until_ready(3);
    assert!(cluster[1].run(&["defrag", "--threshold", "30%"]).succeeds().out.contains("defragmented: 0"));
    fragment(&cluster);
    let (writer, leader) = (cluster.writer(), cluster.leader(3));
    let order = order_in(&cluster[leader].run(&["defrag", "--threshold", "30%"]).succeeds().err);
    assert!(order.len() == 3 && order[2] == format!("*m-{leader}"), "{order:?}");
    assert!(sizes(&cluster[0]).iter().all(|size| *size < 4 << 20));
    cluster.holds_all_of(writer, 0..3);

    // With one down, a pause in another would cost quorum.
    cluster[(leader + 1) % 3].stop(SIGKILL);
    assert!(order_in(&cluster[leader].run(&["defrag"]).fails_saying(&["does not answer"]).err).is_empty());
}

#[test]
fn the_leaders_init_defragments_past_the_threshold() {
    let mut cluster = Cluster::plain(2);
    cluster.set("ETCD_INIT_DEFRAG_THRESHOLD", "50%").form_until_ready(2);
    // Until each shows its free space, the leader would pass it over.
    (0..2).for_each(|index| drop(cluster[index].run(&["pause"]).succeeds()));
    fragment(&cluster);
    (0..2).for_each(|index| drop(cluster[index].run(&["resume"]).succeeds()));
    until("both have shrunk", || sizes(&cluster[0]).iter().all(|size| *size < 4 << 20));
}
