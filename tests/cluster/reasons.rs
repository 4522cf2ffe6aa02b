//! Reason codes, as tools read them.

use etcd_init::protocol::Reason;
use serde_json::Value;

use crate::support::*;

#[test]
fn one_code_shows_in_the_json_log_the_plan_and_the_status() {
    let mut cluster = Cluster::plain(2);
    cluster.with_http().set("ETCD_INIT_LOG_FORMAT", "json").start(0..1);
    let shows = |member: &Member, line: &str, code: &str| {
        let logged: Value = serde_json::from_str(&member.logs(&[line, "}"])).unwrap();
        let status: Value = serde_json::from_str(&member.fetch("/status").1).unwrap();
        let plan = member.run(&["plan", "--json"]).succeeds().json();
        assert_eq!([&logged["code"], &status["code"], &plan["code"]], [code; 3]);
    };
    shows(&cluster[0], "Waiting: no answer from m-1", "peers-silent");

    cluster.start(1..2)[0].becomes_ready();
    shows(&cluster[0], "has the WAL of member", "has-data");
}

/// The manual's table is the record of the codes that were promised.
#[test]
fn the_manual_has_each_code_once_and_no_other() {
    let rows = include_str!("../../docs/reasons.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let first_cells = rows.filter_map(|row| row.split(" |").next());
    let mut documented: Vec<_> =
        first_cells.flat_map(|cell| cell.split(", ")).map(|code| code.trim_matches('`')).collect();
    let mut defined = Reason::CODES.to_vec();
    documented.sort_unstable();
    defined.sort_unstable();
    assert_eq!(documented, defined);
    assert!(defined.windows(2).all(|pair| pair[0] != pair[1]), "two reasons share a code");
}
