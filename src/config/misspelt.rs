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
    let unset = candidates.iter().filter(|(.., is_unset)| *is_unset);
    let unset: Vec<_> = unset.map(|candidate| (candidate, Letters::of(&format!("etcd{}", candidate.0)))).collect();
    let meant_by = |name: &str, value: &str| {
        let typed = Letters::of(name);
        let fits = |option: &str, meant: &Letters| {
            (may_fit(name, option) && typed.is_within(slips_in(option), meant))
                || (option == MEMBER_LIST && is_a_member_list(name, value))
        };
        unset.iter().find(|((option, ..), meant)| fits(option, meant)).map(|(candidate, _)| *candidate)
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

/// One slip is allowed for every six letters of the option.
fn slips_in(option: &str) -> usize {
    option.len() / 6
}

fn may_fit(name: &str, option: &str) -> bool {
    (option.len()..=option.len() + "ETCD_CFG_".len() + slips_in(option)).contains(&name.len())
}

/// A name without its case and separators.
struct Letters {
    text: String,
    /// One bit for each character that occurs.
    used: u128,
}

impl Letters {
    fn of(name: &str) -> Self {
        let text = name.replace(|one: char| !one.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        let text = text.replacen("etcdcfg", "etcd", 1);
        Self { used: text.bytes().fold(0, |used, letter| used | 1 << letter), text }
    }

    /// Each letter that only one of them has takes a slip. That settles most names at once, of which a file can have
    /// tens of thousands.
    fn is_within(&self, slips: usize, other: &Self) -> bool {
        let strays = (self.used & !other.used).count_ones().max((other.used & !self.used).count_ones());
        strays as usize <= slips
            && self.text.len().abs_diff(other.text.len()) <= slips
            && strsim::osa_distance(&self.text, &other.text) <= slips
    }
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
