//! Each file is given to plain etcd and to the init. Both refuse it, or etcd starts with the same settings.

use std::fs;

use serde_json::Value;

use crate::support::*;

/// The fields of etcd's start-up line that the files set.
const COMPARED: [&str; 8] = [
    "name",
    "initial-cluster-token",
    "snapshot-count",
    "quota-backend-bytes",
    "pre-vote",
    "heartbeat-interval",
    "auto-compaction-retention",
    "cors",
];

fn settings_of(member: &mut Member) -> Option<Vec<Value>> {
    let has_started = |member: &Member| member.log().contains("starting an etcd server");
    until("etcd starts, or is refused", || has_started(member) || member.has_exited());
    let line = has_started(member).then(|| member.etcd_start_line());
    member.halt();
    let _may_not_exist = fs::remove_dir_all(member.data_dir());
    let mut line = line?;
    // The init adds a random suffix to the token.
    let token = line["initial-cluster-token"].as_str().unwrap();
    let suffix = token.rsplit_once('-').filter(|(_, suffix)| suffix.len() == 32);
    line["initial-cluster-token"] = suffix.map_or(token, |(given, _)| given).into();
    Some(COMPARED.iter().map(|field| line.get(field).expect(field).clone()).collect())
}

/// `BASE` in `text` stands for the lines that every file needs.
fn check(text: &str, encode: fn(&str) -> Vec<u8>, is_taken: bool) {
    let cluster = Cluster::plain(1);
    let [client, peer] = [cluster[0].client_url(), cluster[0].peer_url()];
    let mut member = cluster.host("alone", 1);
    let base = format!(
        "data-dir: {}\nlisten-client-urls: {client}\nadvertise-client-urls: {client}\nlisten-peer-urls: {peer}\n\
         initial-advertise-peer-urls: {peer}\nname: one\ninitial-cluster: one={peer}\n",
        member.data_dir().display()
    );
    let file = member.home.join("etcd.conf.yml");
    fs::write(&file, encode(&text.replace("BASE\n", &base))).unwrap();
    member.use_etcd(at_least_3_5()).set("ETCD_CONFIG_FILE", file).set("ALLOW_NONE_AUTHENTICATION", "yes");
    member.set("ETCD_DAEMON_USER", "root").set("ETCD_CONF_FILE", cluster.path("generated.yaml"));

    let under_etcd = settings_of(member.start_bare());
    assert_eq!(under_etcd.is_some(), is_taken, "under plain etcd: {}", member.log());
    assert_eq!(settings_of(member.start()), under_etcd, "{}", member.log());
}

fn utf_8(text: &str) -> Vec<u8> {
    text.into()
}

fn as_on_windows(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).into()
}

fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

macro_rules! table {
    ($($name:ident: $is_taken:literal, $encode:ident, $text:literal;)+) => {$(
        #[test]
        fn $name() {
            check($text, $encode, $is_taken);
        }
    )+};
}

table! {
    usual: true, utf_8, "BASE\nsnapshot-count: 5000\npre-vote: false\n";
    byte_order_mark_and_crlf: true, as_on_windows, "BASE\nsnapshot-count: 5000\n";
    two_bytes_to_a_character: true, utf_16, "BASE\ninitial-cluster-token: caf\u{e9}\n";
    repeated_key: true, utf_8, "snapshot-count: 1000\nname: other\nBASE\nsnapshot-count: 2000\n";
    repeated_key_left_empty: true, utf_8, "BASE\ninitial-cluster-token: first\ninitial-cluster-token:\n";
    repeated_section: true, utf_8, "BASE\npeer-transport-security:\n  cert-file: /none\npeer-transport-security:\n  auto-tls: false\n";
    key_in_capitals: true, utf_8, "BASE\nSnapshot-Count: 4000\n";
    unknown_key: true, utf_8, "BASE\nno-such-option: [1, 2]\n";
    empty_values: true, utf_8, "BASE\nwal-dir:\ncors:\ndiscovery: ~\nsnapshot-count: null\n";
    second_document: true, utf_8, "---\nBASE\n---\nsnapshot-count: 3000\n";
    anchor_and_merge: true, utf_8, "shared: &shared\n  snapshot-count: 6000\nBASE\n<<: *shared\n";
    older_booleans: true, utf_8, "BASE\npre-vote: off\n";
    octal_number: true, utf_8, "BASE\nsnapshot-count: 010000\n";
    hexadecimal_number: true, utf_8, "BASE\nsnapshot-count: 0x1000\n";
    number_with_underscores: true, utf_8, "BASE\nquota-backend-bytes: 4_000_000_000\n";
    number_with_exponent: true, utf_8, "BASE\nquota-backend-bytes: 8e9\n";
    quoted_and_folded_text: true, utf_8, "BASE\nauto-compaction-mode: 'periodic'\nauto-compaction-retention: \"2\"\ncors: >-\n  http://a.test:80\n";
    comments: true, utf_8, "# A comment.\nBASE\nheartbeat-interval: 150 # ms\ninitial-cluster-token: a#b\n";
    tab_for_indent: false, utf_8, "BASE\npeer-transport-security:\n\tauto-tls: false\n";
    unclosed_quote: false, utf_8, "BASE\ninitial-cluster-token: 'open\n";
    words_for_a_number: false, utf_8, "BASE\nsnapshot-count: many\n";
    list_of_settings: false, utf_8, "- name: one\n";
}
