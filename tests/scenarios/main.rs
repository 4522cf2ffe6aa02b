//! Runs `decide` on each text file here. Above the `---`, one fact a line:
//!
//! ```text
//! me NAME [FACT...]                     FACT: backs=NAME snapshot=COPY data=COPY store=unknown|invalid
//! peer NAME waiting [FACT...]                 earlier holding recovering reset[=NAME] replaces
//!                                       COPY: REVISION[,gen=N][,term=N][,log=INDEX][,db=REVISION][,stranger][,suspect]
//! peer NAME running LIST [cluster=N] [removed-me]
//! peer NAME silent
//! quorum LIST [retired=NAME] [descendant]
//!                                       LIST: a,b?,c* where ? never started and * is a learner
//! volume data LIST [as=NAME] [damaged] | volume db-only
//! exit STATUS [voted] | paused | rejoining | unreachable | running
//! ```
//!
//! Below it, the plan. `UPDATE_EXPECT=1` rewrites those; read the difference before keeping it.

use std::fs;

use etcd_init::protocol::*;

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
        Member { id: id(name), name: name.into(), peer_urls: urls(name), client_urls, is_learner: word.contains('*') }
    };
    list.split(',').map(member).collect()
}

fn option<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().find_map(|word| if *word == key { Some("") } else { word.strip_prefix(key)?.strip_prefix('=') })
}

fn copy(label: String, text: &str) -> SourceStatus {
    let words: Vec<_> = text.split(',').collect();
    let number = |key| option(&words, key).map(|number| number.parse::<u64>().unwrap());
    let revision = words[0].parse().unwrap();
    let ids = vec![if words.contains(&"stranger") { 9 } else { 1 }];
    SourceStatus::Ready(Source {
        label,
        history: History { generation: number("gen").unwrap_or(0) as u32, revision, ids },
        term: number("term").unwrap_or(2),
        log: number("log").map(|last_index| Log {
            cluster_id: 1,
            last_index,
            applied_revision: number("db").unwrap_or(revision),
        }),
        is_suspect: words.contains(&"suspect"),
        ..Source::default()
    })
}

fn report(name: &str, words: &[&str]) -> PeerReport {
    let replaces = option(words, "replaces").map(|_| 1);
    PeerReport {
        name: name.into(),
        peer_urls: urls(name),
        nonce: name.into(),
        is_empty: option(words, "holding").is_none(),
        endorses: option(words, "backs").map(Into::into),
        earlier_cluster: option(words, "earlier").map(|_| "data is set aside".into()),
        snapshot: match (option(words, "snapshot"), option(words, "store")) {
            (Some(text), _) => copy(format!("db-of-{name}"), text),
            (_, Some("unknown")) => SourceStatus::Unknown("the store cannot be read".into()),
            (_, Some(_)) => SourceStatus::Invalid("no snapshot verifies".into()),
            _ => SourceStatus::Nothing,
        },
        wants_recovery: ["recovering", "reset", "snapshot", "store"].iter().any(|key| option(words, key).is_some()),
        set_aside: match option(words, "data") {
            Some("unknown") => SourceStatus::Unknown("data that is set aside cannot be read".into()),
            text => text.map_or(SourceStatus::Nothing, |text| copy(format!("the data of {name}"), text)),
        },
        reset: option(words, "reset").map(|name| ResetNotice {
            without: vec![name.into()],
            chosen: None,
            replaces,
            is_agreed: false,
        }),
        ..PeerReport::default()
    }
}

fn observe(facts: &str) -> Observation {
    let mut seen = Observation {
        me: PeerReport::default(),
        policy: Policy::default(),
        volume: VolumeState::default(),
        exit: None,
        own_address: OwnAddress::Mine,
        former_address: FormerAddress::Unasked,
        peers: Vec::new(),
        quorum: Err("no answer in time".into()),
    };
    for line in facts.lines().filter(|line| !line.starts_with('#')) {
        let mut peer = |name: &str, answer| {
            seen.peers.push(Peer { name: name.into(), urls: urls(name), is_listed: true, answer, names: Vec::new() });
        };
        match line.split_whitespace().collect::<Vec<_>>().as_slice() {
            ["me", name, words @ ..] => seen.me = report(name, words),
            ["peer", name, "silent"] => peer(name, Answer::Silent("connection refused".into())),
            ["peer", name, "waiting", words @ ..] => peer(name, Answer::Waiting(Box::new(report(name, words)))),
            ["peer", name, "running", list, words @ ..] => {
                let cluster_id = option(words, "cluster").map_or(1, id);
                let has_removed_asker = words.contains(&"removed-me");
                peer(
                    name,
                    Answer::Running(LocalMemberList {
                        cluster_id,
                        members: members(list),
                        has_removed_asker,
                        may_be_replaying: false,
                    }),
                );
            }
            ["quorum", list, words @ ..] => {
                let retired = option(words, "retired").into_iter().map(Into::into).collect();
                seen.quorum = {
                    let (cluster_id, ancestors) =
                        if words.contains(&"descendant") { (2, vec![1]) } else { (1, Vec::new()) };
                    Ok(ConfirmedMemberList { cluster_id, members: members(list), retired, ancestors, token_hash: None })
                };
            }
            ["volume", "data", list, words @ ..] => {
                let identity =
                    Some(Identity { cluster_id: 1, member_id: id(option(words, "as").unwrap_or(&seen.me.name)) });
                seen.volume.contents = Contents::Data(Data {
                    identity,
                    members: members(list),
                    is_removed: false,
                    ids: vec![1],
                    damage: option(words, "damaged").map(|_| "db is corrupt".into()),
                });
            }
            ["volume", "db-only"] => seen.volume.contents = Contents::DbWithoutWal,
            ["exit", status, words @ ..] => {
                seen.exit =
                    Some(Exit { status: status.parse().unwrap(), had_voted: !words.is_empty(), disk_was_full: false })
            }
            ["running"] => {}
            ["paused"] => seen.policy.pause = Pause::new(true),
            ["rejoining"] => seen.volume.is_rejoining = true,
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
        let plan = if facts.lines().any(|line| line == "running") { while_running } else { decide }(&observe(facts));
        let action = match &plan.action {
            Action::Join(_) => "Join".into(),
            Action::CreateCluster(cluster) => format!("Found with {:?}", cluster.joiners),
            Action::EndorseFounder(endorsement) => format!("Back({:?})", endorsement.founding),
            Action::ChangeMembers(MemberChange::Remove { id }) => format!("RemoveEntry({id})"),
            action => format!("{action:?}"),
        };
        let actual = format!("{}: {action}\n{}\n", plan.mode.name(), plan.reason);
        match std::env::var_os("UPDATE_EXPECT") {
            Some(_) => fs::write(&path, format!("{facts}---\n{actual}")).unwrap(),
            None => assert_eq!(actual, expected, "{}", path.display()),
        }
    }
}
