//! Finds settings that are ignored for a slip in their name, and that a member with no data must not go without.

use std::ffi::OsString;

use super::options::Options;
use super::report::Subject;
use super::{InitSettings, member_list, vars};
use crate::protocol::url::Url;

/// What the member would get wrong without the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    FindingPeers,
    FindingData,
}

#[derive(Clone, Debug)]
pub struct Misspelling {
    pub subject: Subject,
    /// The name that was meant, as a variable or as a file's key.
    pub meant: String,
    pub purpose: Purpose,
}

const MEMBER_LIST: &str = "initial-cluster";
/// The only URL among these may hold a token, so its value is not shown.
const DISCOVERY: &str = "discovery";

/// `options` must not have its defaults yet.
pub fn find(environment: &[(OsString, OsString)], options: &Options, init: &InitSettings) -> Vec<Misspelling> {
    let is_unset = |name: &str| options.get(name).is_none();
    let candidates = [
        (MEMBER_LIST, Purpose::FindingPeers, is_unset(MEMBER_LIST)),
        (DISCOVERY, Purpose::FindingPeers, is_unset(DISCOVERY)),
        ("discovery-srv", Purpose::FindingPeers, is_unset("discovery-srv")),
        ("cluster-domain", Purpose::FindingPeers, init.cluster_domain.is_none()),
        ("config-file", Purpose::FindingPeers, init.config_file.is_none()),
        ("data-dir", Purpose::FindingData, is_unset("data-dir")),
        ("wal-dir", Purpose::FindingData, is_unset("wal-dir")),
    ];
    let meant_by = |name: &str, value: &str| {
        let mut unset = candidates.iter().filter(|(.., is_unset)| *is_unset);
        unset.find(|(option, ..)| resembles(name, option) || (*option == MEMBER_LIST && is_a_member_list(name, value)))
    };
    let subject = |origin: &str, value: &str, option: &str| {
        if option == DISCOVERY { Subject::new(origin) } else { Subject::with_text(origin, value) }
    };

    let mut found = Vec::new();
    for (name, value) in environment {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if let Some(&(option, purpose, _)) = meant_by(&name, &value)
            && !value.trim().is_empty()
            && !vars::is_recognised(&name)
        {
            found.push(Misspelling {
                subject: subject(&name, &value, option),
                meant: super::table::variable(option),
                purpose,
            });
        }
    }
    for (path, value) in &options.unknown {
        let (key, value) = (path.join("."), value.as_str().unwrap_or_default());
        if let Some(&(option, purpose, _)) = meant_by(&format!("etcd-{key}"), value) {
            let origin = format!("the config file's {key}");
            found.push(Misspelling { subject: subject(&origin, value, option), meant: option.to_owned(), purpose });
        }
    }
    found
}

/// Case and separators aside, one slip is allowed for every six letters of the option.
fn resembles(name: &str, option: &str) -> bool {
    let letters =
        |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    let slips = option.len() / 6;
    if name.len() > option.len() + "ETCD_CFG_".len() + slips || name.len() < option.len() {
        return false;
    }
    let typed = letters(name).replacen("etcdcfg", "etcd", 1);
    let meant = format!("etcd{}", letters(option));
    typed.len().abs_diff(meant.len()) <= slips && strsim::osa_distance(&typed, &meant) <= slips
}

/// Whatever it is called, as `ETCD_PEERS` or `INITIAL_CLUSTER`.
fn is_a_member_list(name: &str, value: &str) -> bool {
    let is_about_etcd =
        name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("etcd")) || name == "INITIAL_CLUSTER";
    let lists_several = |url: Url| member_list::parse(value, &url).is_ok_and(|members| members.len() > 1);
    is_about_etcd
        && value.contains("=http")
        && !value.contains("--")
        && Url::parse(super::DEFAULT_PEER_URL).is_ok_and(lists_several)
}
