//! A db that fills up, and defragmentation.

use std::process::Command;
use std::time::{Duration, Instant};

use etcd_client::{Client, LeaseGrantOptions};
use tokio::sync::oneshot;

use crate::support::*;

const QUOTA: usize = 12 << 20;
/// Every release uses this id.
const DEFRAGMENTING_LEASE: i64 = 0x6574_6364_696e_6975;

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
    let mut cluster = Cluster::new(3, version, if version == main_etcd() { Security::Full } else { Security::Plain });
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
    let mut cluster = Cluster::new(3, main_etcd(), security);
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

#[test]
fn the_leaders_init_lets_its_save_end_before_it_defragments() {
    let mut cluster = Cluster::plain(1);
    // Only the snapshot's own file hangs. The store's records are written while etcd sends nothing.
    let being_saved = cluster.path("snapshots/.partial");
    let switch = cluster[0].set("HANG_CALLS", "write").hang_under(being_saved);
    cluster.set("ETCD_INIT_DEFRAG_THRESHOLD", "50%").set("ETCD_INIT_SNAPSHOT_INTERVAL", "5s").form_until_ready(1);
    cluster[0].run(&["pause"]).succeeds();
    fragment(&cluster);
    switch.hang();
    until("a save hangs", || !switch.blocked_calls().is_empty());
    cluster[0].run(&["resume"]).succeeds();
    // Its log line brings a check at once.
    cluster.put(0, "other", "");
    compact(&cluster);
    cluster[0].logs(&["Defragmented"]);
    let log = cluster[0].log();
    let (before, _) = log.split_once(r#""defragmenting""#).unwrap();
    assert!(before.contains("The scheduled snapshot failed"));
}

#[test]
fn a_member_with_no_room_for_a_defragmentation_is_named_and_left_alone() {
    // This version dies if the copy does not fit.
    let mut cluster = Cluster::new(3, "3.5.16", Security::Plain);
    cluster[2].prelude = "mkdir -p data; mount -t tmpfs -o size=300m,mode=700 small data".into();
    let ids = cluster.form_until_ready(3);
    cluster.fill(0, 30);
    cluster.has_equal_hashes(3);
    // How far the db grows depends on how etcd batches the writes, so the room is taken away only now.
    let volume = format!("/proc/{}/root{}", cluster[2].pid(), cluster[2].data_dir().display());
    let leave_16_mib = r#"fallocate -l $(($(stat -f -c '%a * %S' "$0") - (16 << 20))) "$0/ballast""#;
    Ran::of(Command::new("sh").args(["-c", leave_16_mib, &volume])).succeeds();
    let mut job = cluster.host("job", 100);
    let client_urls: Vec<_> = (0..3).map(|index| format!("m-{index}={}", cluster[index].client_url())).collect();
    job.set("ETCD_INITIAL_CLUSTER", client_urls.join(",")).set("ETCD_DATA_DIR", cluster.path("none"));
    for caller in [&cluster[0], &job] {
        let ran = caller.run(&["defrag"]).fails_saying(&["the volume of m-2", "MiB more"]);
        assert_eq!(order_in(&ran.err).len(), 2, "{}", ran.err);
    }
    assert!(!cluster[2].log().contains("defragmenting"));
    assert_eq!(cluster.settles(0..3), ids);
}

#[test]
fn the_local_volume_stands_for_that_of_plain_etcd() {
    let mut cluster = Cluster::plain(1);
    cluster[0].start_bare();
    cluster.settles(0..1);
    cluster.list(0..2).start(1..2).settles(0..2);
    let ran = cluster[1].run(&["defrag"]).succeeds();
    assert!(
        ran.err.contains("No init tells the free space of m-0") && ran.out.contains("defragmented: 2"),
        "{}",
        ran.err
    );
}

/// A listener on every address answers from the one that the route picks, here 127.0.0.1.
#[test]
fn a_member_that_listens_on_every_address_tells_its_free_space() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(2);
        let url = format!("http://{}:{}", cluster[1].address, PEER_PORT + 10);
        cluster[1].set("ETCD_INITIAL_ADVERTISE_PEER_URLS", url);
        cluster[1].set("ETCD_LISTEN_PEER_URLS", format!("http://0.0.0.0:{}", PEER_PORT + 10));
        cluster.list(0..2).form_until_ready(2);
        let ran = cluster[0].run(&["defrag"]).succeeds();
        assert!(!ran.err.contains("No init tells") && ran.out.contains("defragmented: 2"), "{}", ran.err);
    });
}

/// A `defrag` in the leader's container, whose first turn lasts until `readers` are dropped: etcd cannot swap its db
/// while a snapshot is being read from it.
struct HeldDefragmentation {
    command: Member,
    readers: Vec<oneshot::Sender<()>>,
    leader: usize,
    held: usize,
}

impl HeldDefragmentation {
    fn start(cluster: &mut Cluster) -> Self {
        cluster.form_until_ready(3);
        cluster.fill(0, 16);
        cluster.has_equal_hashes(3);
        let leader = cluster.leader(3);
        let followers = [(leader + 1) % 3, (leader + 2) % 3];
        let readers = followers.map(|index| begin_to_read_snapshot(cluster, index)).into();
        let mut command = cluster.host("command", 100);
        command.env = cluster[leader].env.clone();
        command.arguments = vec!["defrag".to_owned()];
        command.start();
        let has_begun = |index: &usize| cluster[*index].log().contains(r#""defragmenting""#);
        let held = eventually("a turn begins", || followers.into_iter().find(has_begun).ok_or("none has"));
        Self { command, readers, leader, held }
    }

    #[track_caller]
    fn fails_saying(&mut self, words: &[&str]) {
        assert_eq!(self.command.exit_code(), 1, "{}", self.command.log());
        self.command.logs(words);
    }

    fn call<T>(&self, cluster: &Cluster, call: impl AsyncFn(Client) -> Result<T, etcd_client::Error>) -> T {
        eventually("the leader answers", || cluster.access.call(cluster[self.leader].client_url(), &call))
    }

    /// Negative while nobody has the lock.
    fn lock_seconds(&self, cluster: &Cluster) -> i64 {
        self.call(cluster, async |mut etcd| Ok(etcd.lease_time_to_live(DEFRAGMENTING_LEASE, None).await?.ttl()))
    }

    /// As when it runs out.
    fn take_lock_away(&self, cluster: &Cluster) {
        self.call(cluster, async |mut etcd| etcd.lease_revoke(DEFRAGMENTING_LEASE).await);
    }
}

fn begin_to_read_snapshot(cluster: &Cluster, index: usize) -> oneshot::Sender<()> {
    let (access, url) = (cluster.access.clone(), cluster[index].client_url().to_owned());
    let (begun, has_begun) = std::sync::mpsc::channel();
    let (end, has_ended) = oneshot::channel();
    let read = async move {
        let mut stream = access.connect(&url).await.unwrap().snapshot().await.unwrap();
        stream.message().await.unwrap();
        begun.send(()).unwrap();
        let _dropped = has_ended.await;
    };
    std::thread::spawn(|| block_on(read));
    has_begun.recv().unwrap();
    end
}

crate::plain_and_secure!(a_long_defragmentation_outlasts_its_pings_and_keeps_its_lock);

fn a_long_defragmentation_outlasts_its_pings_and_keeps_its_lock(security: Security) {
    /// etcd drops a caller at its third ping that comes too soon, and a lease runs out in 15 s.
    const FOUR_PINGS: Duration = Duration::from_secs(42);
    let mut cluster = Cluster::new(3, main_etcd(), security);
    let mut defrag = HeldDefragmentation::start(&mut cluster);
    let began = Instant::now();
    until("four pings have passed", || defrag.command.has_exited() || began.elapsed() > FOUR_PINGS);
    let holder = format!("m-{} holds the lock", defrag.leader);
    let bystander = 3 - defrag.leader - defrag.held;
    cluster[bystander].run(&["defrag"]).fails_saying(&["another defragmentation is under way", &holder]);
    defrag.readers.clear();
    assert_eq!(defrag.command.exit_code(), 0, "{}", defrag.command.log());
    assert!(defrag.lock_seconds(&cluster) < 0);
}

#[test]
fn a_defragmentation_gives_up_on_a_member_that_answers_no_ping_and_frees_the_lock() {
    let mut cluster = Cluster::plain(3);
    let mut defrag = HeldDefragmentation::start(&mut cluster);
    freeze(cluster[defrag.held].etcd_pid());
    defrag.fails_saying(&[&format!("cannot defragment m-{}", defrag.held)]);
    assert!(defrag.lock_seconds(&cluster) < 0);
}

#[test]
fn a_defragmentation_gives_up_on_a_machine_that_has_vanished() {
    in_own_network(|| {
        let mut cluster = Cluster::plain(3);
        // So there are no pings, and only TCP can tell.
        cluster.set("ETCD_GRPC_KEEPALIVE_MIN_TIME", "1h");
        let mut defrag = HeldDefragmentation::start(&mut cluster);
        let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
        Ran::of(Command::new("ip").args(["link", "set", "lo", "down"]).env("PATH", path)).succeeds();
        defrag.fails_saying(&[&format!("cannot defragment m-{}", defrag.held)]);
    });
}

#[test]
fn a_defragmentation_that_is_stuck_is_given_up_only_after_minutes() {
    let mut cluster = Cluster::plain(3);
    let mut defrag = HeldDefragmentation::start(&mut cluster);
    let began = Instant::now();
    for seconds in [50, 100] {
        until("time passes", || began.elapsed() > Duration::from_secs(seconds));
        defrag.command.assert_running();
    }
    defrag.fails_saying(&["has made no progress"]);
    assert!(defrag.lock_seconds(&cluster) < 0);
}

#[test]
fn a_lock_that_has_passed_to_another_is_not_freed_and_ends_the_defragmentation() {
    let mut cluster = Cluster::plain(3);
    let mut defrag = HeldDefragmentation::start(&mut cluster);
    defrag.take_lock_away(&cluster);
    // As an older init takes it, with no key.
    let options = LeaseGrantOptions::new().with_id(DEFRAGMENTING_LEASE);
    defrag.call(&cluster, async |mut etcd| etcd.lease_grant(600, Some(options.clone())).await);
    let seconds_left = eventually("a renewal would have come", || {
        Some(defrag.lock_seconds(&cluster)).filter(|seconds| *seconds < 594).ok_or("it is fresh")
    });
    defrag.readers.clear();
    defrag.fails_saying(&["another defragmentation is under way", "left no name"]);
    assert_eq!(order_in(&defrag.command.log()).len(), 1);
    assert!((1..=seconds_left).contains(&defrag.lock_seconds(&cluster)));
}

#[test]
fn a_lock_that_has_run_out_is_taken_again_for_the_next_turn() {
    let mut cluster = Cluster::plain(3);
    let mut defrag = HeldDefragmentation::start(&mut cluster);
    defrag.take_lock_away(&cluster);
    drop(defrag.readers.remove(usize::from(defrag.held != (defrag.leader + 1) % 3)));
    cluster[3 - defrag.leader - defrag.held].logs(&[r#""defragmenting""#]);
    assert!(defrag.lock_seconds(&cluster) > 0);
    defrag.readers.clear();
    assert_eq!(defrag.command.exit_code(), 0, "{}", defrag.command.log());
}
