//! Settings from random input.

use std::net::{Ipv4Addr, Ipv6Addr};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::tests::{file_with, load, path_of};
use super::value::Kind;
use super::*;
use crate::protocol::url::Scheme;
use crate::util::random_input::{seeded, text};

fn url() -> impl Strategy<Value = Url> {
    let host = prop_oneof![
        "[a-z][a-z0-9_-]{0,8}(\\.[a-z]{1,5}){0,2}",
        any::<Ipv4Addr>().prop_map(|ip| ip.to_string()),
        any::<Ipv6Addr>().prop_map(|ip| ip.to_string()),
    ];
    (select(&[Scheme::Http, Scheme::Https]), host, any::<u16>()).prop_map(|(scheme, host, port)| Url {
        scheme,
        host,
        port,
    })
}

fn option() -> impl Strategy<Value = &'static table::Opt> {
    select(Vec::from_iter(table::OPTIONS))
}

/// Those that name a file are left out: the file would be one of this machine's.
fn variable() -> impl Strategy<Value = String> {
    let options = table::OPTIONS.iter().flat_map(table::Opt::flags).map(|flag| table::variable(&flag));
    let names = options.chain(variables::ALL.iter().map(|name| name.to_string()));
    select(names.filter(|name| !name.ends_with("_FILE") && !name.ends_with("_BUNDLE")).collect::<Vec<_>>())
}

/// Written for each version, it is YAML.
fn renders(settings: &Settings) {
    for version in [Version::OLDEST, Version::new(5, 30), Version::NEWEST] {
        let config = EtcdConfig::new(&settings.options, version, &mut Report::default());
        assert!(serde_saphyr::from_str::<Value>(&config.yaml()).unwrap().is_object());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_url_reads_back(url in url()) {
        assert_eq!(Url::parse(&url.to_string()), Ok(url));
    }

    #[test]
    fn text_that_passes_for_a_url_or_a_location_reads_back(start in "https?://|unix://|s3://|", rest in text(), end in "(:1)?") {
        let text = start + &rest + &end;
        Url::parse(&text).iter().for_each(|url| assert_eq!(Url::parse(&url.to_string()).as_ref(), Ok(url)));
        for place in Location::parse(&text).iter().filter(|place| place.is_s3()) {
            assert_eq!(Location::parse(&place.to_string()).as_ref(), Ok(place));
        }
    }

    #[test]
    fn a_member_list_reads_back_with_any_separator(
        members in btree_map("[a-z0-9][a-z0-9.-]{0,8}", vec(url(), 1..3), 1..8),
        separator in "[,; \n]{1,3}",
    ) {
        let members: Vec<_> = members.into_iter().map(|(name, urls)| ListedMember { name, urls }).collect();
        let list = member_list::join(members.iter().map(|member| (member.name.as_str(), url::strings(&member.urls))));
        assert_eq!(member_list::parse(&list.replace(',', &separator), &members[0].urls[0]), Ok(members));
    }

    #[test]
    fn no_member_list_gives_one_url_to_two_members(items in vec(prop_oneof![text(), "([ab]=)?(http://)?[ab](:1)?"], 0..5), own in url()) {
        let members = member_list::parse(&items.join(","), &own).unwrap_or_default();
        let urls: Vec<_> = members.iter().flat_map(|member| &member.urls).collect();
        assert!(urls.iter().enumerate().all(|(place, url)| !urls[..place].contains(url)));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..2000_u64, seconds in 0..1000_u64, nanos in 0..1000_u64) {
        let sum = std::time::Duration::new(hours * 3600 + seconds, 500_000_000 + nanos as u32);
        assert_eq!(value::duration(&format!("{hours}h{seconds}.5s{nanos}ns")), Ok(sum));
    }

    #[test]
    fn a_typed_value_is_written_and_read_unchanged(opt in option(), text in prop_oneof![text(), "[0-9]{1,9}(ms|s|h)?|yes|http://0.0.0.0:1|A=on"]) {
        let mut options = Options::default();
        options.read(opt, String::new(), text.trim(), &mut Report::default());
        // Not at this version, a flag, or merged with others.
        if !matches!(opt.home(Version::new(5, 30)), Some(table::Home::Key(_))) || text.trim().is_empty() {
            return Ok(());
        }
        let yaml = EtcdConfig::new(&options, Version::new(5, 30), &mut Report::default()).yaml();
        let file = file_with(yaml.split_once('\n').unwrap().1);
        let mut again = Options::default();
        file::read(file.path(), &mut again, &mut Report::default());
        let value = |options: &Options| options.get(opt.name).map(|entry| entry.value.clone()).filter(|value| *value != "" && *value != Value::Array(Vec::new()));
        assert_eq!(value(&again), value(&options), "{yaml}");
    }

    #[test]
    fn text_stays_text_in_yaml(text in text(), items in vec(text(), 1..3)) {
        let mut options = Options::default();
        options.set("name", text.clone());
        options.set("log-outputs", items.clone());
        let yaml = EtcdConfig::new(&options, Version::NEWEST, &mut Report::default()).yaml();
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), serde_json::json!({ "name": text, "log-outputs": items }));
    }

    #[test]
    fn a_variable_is_taken_or_named_in_an_error(name in variable(), text in text()) {
        let (settings, report) = load(&[(&name, &text)], &[]);
        assert!(report.errors.iter().all(|error| error.contains(&name) || error.contains("S3 needs credentials")), "{:?}", report.errors);
        renders(&settings);
    }

    #[test]
    fn flags_are_taken_or_named_in_an_error(words in vec(prop_oneof![text(), option().prop_map(|opt| format!("--{}", opt.name))], 0..5)) {
        let (settings, report) = load(&[], &words.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(report.errors.iter().all(|error| error.starts_with("--") || error.starts_with("argument")), "{:?}", report.errors);
        renders(&settings);
    }

    #[test]
    fn a_config_file_is_taken_or_named_in_an_error(lines in vec((prop_oneof![text(), option().prop_map(|opt| format!("{}: ", opt.name))], text()), 0..4)) {
        let file = file_with(&lines.into_iter().map(|(key, value)| key + &value + "\n").collect::<String>());
        let (settings, report) = load(&[("ETCD_CONFIG_FILE", path_of(&file))], &[]);
        assert!(report.errors.iter().all(|error| error.starts_with(path_of(&file))), "{:?}", report.errors);
        renders(&settings);
    }

    #[test]
    fn no_secret_is_shown(opt in select(table::OPTIONS.iter().filter(|opt| opt.kind == Kind::Secret).collect::<Vec<_>>()), around in text()) {
        let secret = format!("{around}hunter2{around}");
        let (settings, mut report) = load(&[(&table::variable(opt.name), &secret), ("ETCD_ROOT_PASSWORD", &secret)], &[]);
        let shown = EtcdConfig::new(&settings.options, Version::new(6, 0), &mut report).yaml_without_secrets();
        assert!(!format!("{shown}{report:?}").contains("hunter2"));
    }
}
