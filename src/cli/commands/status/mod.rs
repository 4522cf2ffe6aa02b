//! `status`: what each member says about itself, and what this volume keeps aside.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{find_cluster, human_size, print, table};
use crate::context::Context;
use crate::etcd::{self, EtcdError};
use crate::health::conditions::{Condition, name_of};
use crate::health::control;
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::protocol::{LocalMemberList, Member};
use crate::util::progress::Summary;

const INIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The JSON form. Its fields are a promise to users.
#[derive(Default, Serialize)]
struct Status {
    cluster_id: Option<String>,
    quorum: bool,
    /// Why there is no quorum, or no cluster.
    problem: Option<String>,
    leader: Option<String>,
    paused: bool,
    members: Vec<MemberStatus>,
    /// By name, for members and for listed names that are not.
    conditions: BTreeMap<String, Condition>,
    set_aside: Vec<SetAside>,
    /// The long work of this member's init.
    work: Vec<Summary>,
}

/// What only the running init knows.
#[derive(Default, Deserialize)]
#[serde(default)]
struct InitStatus {
    /// These say since when each has held.
    conditions: BTreeMap<String, Condition>,
    work: Vec<Summary>,
}

#[derive(Serialize)]
struct MemberStatus {
    name: String,
    id: String,
    role: Role,
    peer_urls: Vec<String>,
    client_urls: Vec<String>,
    version: Option<String>,
    applied_index: Option<u64>,
    /// Entries behind the member that has applied most.
    lag: Option<u64>,
    db_bytes: Option<i64>,
    db_bytes_in_use: Option<i64>,
    alarms: Vec<&'static str>,
    /// Why the figures are missing.
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
enum Role {
    Leader,
    Voter,
    Learner,
}

impl From<Role> for &'static str {
    fn from(role: Role) -> Self {
        match role {
            Role::Leader => "leader",
            Role::Voter => "voter",
            Role::Learner => "learner",
        }
    }
}

#[derive(Serialize)]
struct SetAside {
    path: String,
    cluster_id: Option<String>,
    bytes: u64,
}

/// Prints what it found either way, and fails without quorum.
pub async fn status(context: &Context, as_json: bool) -> Result<()> {
    let set_aside = list_set_aside(context)?;
    let mut status = Status { paused: context.pause().await.is_on(), set_aside, ..Status::default() };
    let (list, init) = tokio::join!(find_cluster(context), ask_init(context));
    let InitStatus { conditions: earlier, work } = init.unwrap_or_default();
    status.work = work;
    match list {
        None => {
            status.problem = Some("no member's etcd answers; `etcd-init plan` says what this one waits for".to_owned())
        }
        Some(list) => add_cluster(context, list, &earlier, &mut status).await,
    }
    print(&if as_json { serde_json::to_string_pretty(&status)? } else { as_text(&status) })?;
    if let Some(problem) = status.problem { bail!(problem) } else { Ok(()) }
}

fn hex(id: u64) -> String {
    format!("{id:x}")
}

fn list_set_aside(context: &Context) -> Result<Vec<SetAside>> {
    let copies = context.volume.set_aside_copies()?.into_iter();
    let set_aside = copies.map(|copy| SetAside {
        bytes: copy.bytes(),
        path: copy.path.display().to_string(),
        cluster_id: copy.cluster_id.map(hex),
    });
    let before_upgrade = context.volume.upgrade_copies()?.into_iter().map(|path| SetAside {
        bytes: path.metadata().map_or(0, |file| file.len()),
        path: path.display().to_string(),
        cluster_id: None,
    });
    Ok(set_aside.chain(before_upgrade).collect())
}

/// `list` is one member's view, which serves if no voter confirms a list through quorum.
async fn add_cluster(
    context: &Context,
    list: LocalMemberList,
    earlier: &BTreeMap<String, Condition>,
    status: &mut Status,
) {
    let quorum = match super::local_voter(context).await {
        Ok(voter) => Ok(voter.list),
        Err(_) => context.connector.voter_among(&list).await.map(|voter| voter.list),
    };
    status.cluster_id = Some(hex(list.cluster_id));
    status.quorum = quorum.is_ok();
    status.problem = quorum.as_ref().err().map(|error| format!("no read gets through quorum: {error}"));
    let members = quorum.map_or(list.members, |quorum| quorum.members);
    let answers = ask(context, &members).await;
    status.members = describe(&members, &answers);
    status.conditions = conditions(context, &members, &answers, list.cluster_id, earlier).await;
    status.leader = status.members.iter().find(|member| member.role == Role::Leader).map(|member| member.name.clone());
}

type Answer = Result<etcd::MemberStatus, EtcdError>;

async fn ask(context: &Context, members: &[Member]) -> Vec<Answer> {
    let local_id = context.volume.data_dir.identity().map(|identity| identity.member_id);
    let ask = async |member: &Member| {
        if Some(member.id) == local_id {
            super::local_etcd(context).await?.status().await
        } else {
            context.connector.reach(member).await.map(|reached| reached.status)
        }
    };
    join_all(members.iter().map(ask)).await
}

/// The conditions as they are now. Only the running init knows since when each has held.
async fn conditions(
    context: &Context,
    members: &[Member],
    answers: &[Answer],
    cluster_id: u64,
    earlier: &BTreeMap<String, Condition>,
) -> BTreeMap<String, Condition> {
    let listed =
        context.settings.members.iter().filter(|_| context.settings.has_member_list).map(|listed| &listed.name);
    let mut all: BTreeMap<_, _> =
        listed.chain(earlier.keys()).map(|name| (name.clone(), Condition::not_a_member(cluster_id))).collect();
    for (member, answer) in members.iter().zip(answers) {
        let name = name_of(context, member).unwrap_or(format!("{:x}", member.id));
        all.insert(name, Condition::of(context, member, cluster_id, answer.as_ref()).await);
    }
    all.iter().map(|(name, now)| (name.clone(), now.clone().after(earlier.get(name)))).collect()
}

async fn ask_init(context: &Context) -> Option<InitStatus> {
    serde_json::from_str(&control::get(context, "/status", INIT_TIMEOUT).await.ok()?.text).ok()
}

fn describe(members: &[Member], answers: &[Answer]) -> Vec<MemberStatus> {
    let furthest = answers.iter().flatten().map(|answer| answer.applied_index).max().unwrap_or(0);
    let newest = answers.iter().flatten().max_by_key(|answer| (answer.term, answer.leader_id));
    let leader = newest.map(|answer| answer.leader_id);
    let alarms: Vec<_> = answers.iter().flatten().flat_map(|answer| answer.alarms.clone()).collect();
    let describe_one = |(member, answer): (&Member, &Answer)| {
        let known = answer.as_ref().ok();
        let is_raised = |kind: &AlarmKind| alarms.contains(&Alarm { kind: *kind, member_id: member.id });
        MemberStatus {
            name: member.name.clone(),
            id: format!("{:x}", member.id),
            role: if member.is_learner {
                Role::Learner
            } else if Some(member.id) == leader {
                Role::Leader
            } else {
                Role::Voter
            },
            peer_urls: member.peer_urls.clone(),
            client_urls: member.client_urls.clone(),
            version: known.map(|answer| answer.version.clone()),
            applied_index: known.map(|answer| answer.applied_index),
            lag: known.map(|answer| furthest - answer.applied_index),
            db_bytes: known.map(|answer| answer.db_bytes),
            db_bytes_in_use: known.map(|answer| answer.db_bytes_in_use),
            alarms: AlarmKind::ALL.into_iter().filter(is_raised).map(AlarmKind::name).collect(),
            error: answer
                .as_ref()
                .err()
                .map(|error| if member.has_started() { error.to_string() } else { "never started".to_owned() }),
        }
    };
    let mut described: Vec<_> = members.iter().zip(answers).map(describe_one).collect();
    described.sort_by(|a, b| a.name.cmp(&b.name));
    described
}

fn as_text(status: &Status) -> String {
    let mut lines = Vec::new();
    if let Some(id) = &status.cluster_id {
        lines.push(format!(
            "Cluster {id} has {}",
            if status.quorum { "quorum" } else { "no quorum that this member can see" }
        ));
        let header = ["NAME", "ID", "ROLE", "VERSION", "LAG", "DB", "IN USE", "ALARMS", "NOTE"];
        lines.push(table(header, status.members.iter().map(member_cells)));
        lines.push(format!(
            "\n{}",
            table(["NAME", "EtcdIsVoter", "REASON", "SINCE"], status.conditions.iter().map(condition_cells))
        ));
    }
    lines.extend(status.work.iter().map(Summary::to_string));
    lines.extend(status.paused.then(|| "Automatic changes are paused on this member".to_owned()));
    lines.extend(status.set_aside.iter().map(|copy| format!("Set aside: {} ({})", copy.path, human_size(copy.bytes))));
    lines.join("\n")
}

fn member_cells(member: &MemberStatus) -> [String; 9] {
    let size = |bytes: Option<i64>| bytes.map(|bytes| human_size(bytes.unsigned_abs()));
    [
        Some(member.name.clone()),
        Some(member.id.clone()),
        Some(<&str>::from(member.role).to_owned()),
        member.version.clone(),
        member.lag.map(|lag| lag.to_string()),
        size(member.db_bytes),
        size(member.db_bytes_in_use),
        Some(member.alarms.join(",")),
        member.error.clone(),
    ]
    .map(Option::unwrap_or_default)
}

fn condition_cells((name, condition): (&String, &Condition)) -> [String; 4] {
    [
        name.clone(),
        condition.status.clone(),
        condition.reason.clone(),
        condition.last_transition_time.clone().unwrap_or_default(),
    ]
}
