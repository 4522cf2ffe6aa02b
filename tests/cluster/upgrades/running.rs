//! What a running etcd does differently from 3.6 on.

use etcd_client::AlarmType;

use super::*;

on_current_versions!(a_long_defragmentation_is_live, alarms_are_seen_with_no_line_in_the_log);

fn a_long_defragmentation_is_live(version: &str) {
    let mut cluster = Cluster::new(1, version, Security::Plain);
    cluster.with_http().form_until_ready(1);
    cluster.fill(0, 24);
    let member = &cluster[0];
    // A defragmentation takes its locks, and then waits for a snapshot that nobody reads.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let unread = runtime.block_on(async {
        let mut stream = cluster.access.connect(member.client_url()).await.unwrap().snapshot().await.unwrap();
        stream.message().await.unwrap();
        stream
    });
    std::thread::scope(|scope| {
        scope.spawn(|| member.run(&["etcdctl", "defrag", "--command-timeout=10m"]).succeeds());
        let _hold = (unread, runtime);
        until("etcd's own /version is held", || http(member.peer_url(), "GET /version", "").is_err());
        member.run(&["health", "live"]).succeeds();
        member.run(&["health", "startup"]).succeeds();
        assert_eq!(member.fetch("/livez").0, 200);
    });
    member.becomes_ready();
}

/// Unwoken, the init looks every 10 s, and would not get through so many.
fn alarms_are_seen_with_no_line_in_the_log(version: &str) {
    const ALARMS: usize = 20;
    let mut cluster = Cluster::new(1, version, Security::Password);
    let id = cluster.form_until_ready(1)["m-0"];
    let mut raised = 0;
    until("each is cleared", || {
        let cleared = cluster[0].log().matches("Cleared the NOSPACE alarm").count();
        if cleared == raised {
            cluster.raise_alarm(0, AlarmType::Nospace, id);
            raised += 1;
        }
        cleared == ALARMS
    });
}
