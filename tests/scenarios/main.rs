//! Runs `decide` on each text file here. Above the `---`, one fact a line:
//!
//! ```text
//! me NAME [ROOM...]                     ROOM: backs=NAME snapshot=REVISION store=unknown|invalid
//! peer NAME waiting [ROOM...]                 earlier holding reset[=NAME]
//! peer NAME running LIST [cluster=N] [removed-me]
//! peer NAME silent
//! quorum LIST [retired=NAME]            LIST: a,b?,c* where ? never started and * is a learner
//! volume data LIST [as=NAME] | volume db-only
//! exit STATUS [voted] | paused | rejoining | unreachable
//! ```
//!
//! Below it, the plan. `UPDATE_EXPECT=1` rewrites those; read the difference before keeping it.

use std::fs;

use etcd_init::decide::*;

fn urls(name: &str) -> Vec<String> {
    vec![format!("http://{name}:2380")]
}

fn id(name: &str) -> u64 {
    u64::from_str_radix(name, 16).expect("names are a to f")
}

fn members(list: &str) -> Vec<Member> {
    let member = |word: &str| {
        let name = word.trim_end_matches(['?', '*']);
        let client_urls = if word.contains('?') { Vec::new() } else { urls(name) };
        Member { id: id(name), name: name.into(), peer_urls: urls(name), client_urls, learner: word.contains('*') }
    };
    list.split(',').map(member).collect()
}

fn option<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().find_map(|word| if *word == key { Some("") } else { word.strip_prefix(key)?.strip_prefix('=') })
}

fn room(name: &str, words: &[&str]) -> Room {
    Room {
        name: name.into(),
        peer_urls: urls(name),
        nonce: name.into(),
        empty: option(words, "holding").is_none(),
        backing: option(words, "backs").map(Into::into),
        earlier_cluster: option(words, "earlier").map(|_| "data is set aside".into()),
        recovery: match (option(words, "snapshot"), option(words, "store")) {
            (Some(revision), _) => {
                Offer::Snapshot(Snapshot { path: format!("db-of-{name}"), revision: revision.parse().unwrap() })
            }
            (_, Some("unknown")) => Offer::Unknown("the store cannot be read".into()),
            (_, Some(_)) => Offer::Invalid("no snapshot verifies".into()),
            _ => Offer::Nothing,
        },
        startup: Offer::Nothing,
        reset: option(words, "reset").map(|name| vec![name.into()]),
    }
}

fn observe(facts: &str) -> Observation {
    let mut seen = Observation {
        me: Room::default(),
        policy: Policy::default(),
        volume: Volume { contents: Contents::Empty, rejoining: false, space_missing: 0 },
        exit: None,
        own_address: OwnAddress::Mine,
        peers: Vec::new(),
        quorum: Err("no answer in time".into()),
    };
    for line in facts.lines().filter(|line| !line.starts_with('#')) {
        let mut peer = |name: &str, answer| seen.peers.push(Peer { name: name.into(), urls: urls(name), answer });
        match line.split_whitespace().collect::<Vec<_>>().as_slice() {
            ["me", name, words @ ..] => seen.me = room(name, words),
            ["peer", name, "silent"] => peer(name, Answer::Silent("connection refused".into())),
            ["peer", name, "waiting", words @ ..] => peer(name, Answer::Waiting(room(name, words))),
            ["peer", name, "running", list, words @ ..] => {
                let (cluster_id, removed_asker) =
                    (option(words, "cluster").map_or(1, id), words.contains(&"removed-me"));
                peer(name, Answer::Running(View { cluster_id, members: members(list), removed_asker }));
            }
            ["quorum", list, words @ ..] => {
                let retired = option(words, "retired").into_iter().map(Into::into).collect();
                seen.quorum = Ok(Quorum { cluster_id: 1, members: members(list), retired });
            }
            ["volume", "data", list, words @ ..] => {
                let identity =
                    Some(Identity { cluster_id: 1, member_id: id(option(words, "as").unwrap_or(&seen.me.name)) });
                seen.volume.contents = Contents::Data(Data { identity, members: members(list), removed: false });
            }
            ["volume", "db-only"] => seen.volume.contents = Contents::DbWithoutWal,
            ["exit", status, words @ ..] => {
                seen.exit = Some(Exit { status: status.parse().unwrap(), had_voted: !words.is_empty() })
            }
            ["paused"] => seen.policy.paused = true,
            ["rejoining"] => seen.volume.rejoining = true,
            ["unreachable"] => seen.own_address = OwnAddress::Silent,
            _ => panic!("cannot read {line:?}"),
        }
    }
    seen
}

#[test]
fn every_scenario_gives_its_plan() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "txt")).collect();
    assert!(!files.is_empty());
    for path in files {
        let text = fs::read_to_string(&path).unwrap();
        let (facts, expected) = text.split_once("---\n").unwrap();
        let plan = decide(&observe(facts));
        let action = if let Action::Join(_) = plan.action { "Join".into() } else { format!("{:?}", plan.action) };
        let actual = format!("{}: {action}\n{}\n", plan.mode.name(), plan.reason);
        match std::env::var_os("UPDATE_EXPECT") {
            Some(_) => fs::write(&path, format!("{facts}---\n{actual}")).unwrap(),
            None => assert_eq!(actual, expected, "{}", path.display()),
        }
    }
}
