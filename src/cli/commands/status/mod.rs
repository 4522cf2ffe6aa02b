//! `status`: what each member says about itself, the backups and credentials, and what this volume keeps aside.

mod findings;
mod text;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use self::findings::Finding;
use super::{find_cluster, print};
use crate::context::Context;
use crate::etcd::{self, EtcdError};
use crate::health::conditions::{Condition, name_of};
use crate::health::{control, store};
use crate::net::tls;
use crate::peers::vitals::Scope;
use crate::protocol::upkeep::{Alarm, AlarmKind};
use crate::protocol::{LocalMemberList, Member};
use crate::util::clock;
use crate::util::progress::Summary;

const INIT_TIMEOUT: Duration = Duration::from_secs(1);
const STORE_TIMEOUT: Duration = Duration::from_secs(4);
/// Where UDP does not pass, every `status` waits this long.
const VITALS_TIMEOUT: Duration = Duration::from_millis(300);

/// The JSON form. Its fields are a promise to users.
#[derive(Default, Serialize)]
struct Status {
    cluster_id: Option<String>,
    quorum: bool,
    /// Why there is no cluster, no quorum or no login.
    problem: Option<String>,
    leader: Option<String>,
    paused: bool,
    members: Vec<MemberStatus>,
    /// By name, for members and for listed names that are not.
    conditions: BTreeMap<String, Condition>,
    set_aside: Vec<SetAside>,
    /// The long work of this member's init.
    work: Vec<Summary>,
    /// What needs a person, the gravest first.
    findings: Vec<Finding>,
    revision: Option<u64>,
    quota_bytes: Option<i64>,
    /// `None` without quorum.
    authentication: Option<Authentication>,
    backups: Backups,
    /// By etcd's option, when this member's expire.
    certificates: BTreeMap<String, Time>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Authentication {
    Off,
    On,
    CannotLogIn,
}

#[derive(Default, Serialize)]
struct Backups {
    store: String,
    last_snapshot: Option<Time>,
    first_restorable: Option<Time>,
    last_good_drill: Option<Time>,
    /// The age of the oldest write that the shipped log lacks.
    unshipped_seconds: Option<u64>,
    /// Why the times are missing.
    error: Option<String>,
}

/// In Unix seconds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
struct Time(i64);

impl From<Time> for String {
    fn from(Time(seconds): Time) -> Self {
        clock::rfc3339(seconds)
    }
}

/// What only the running init knows.
#[derive(Default, Deserialize)]
#[serde(default)]
struct InitStatus {
    /// These say since when each has held.
    conditions: BTreeMap<String, Condition>,
    work: Vec<Summary>,
    mode: String,
    reason: String,
    root_password_problem: Option<String>,
    users_problem: Option<String>,
    pending_restart: Option<String>,
    unshipped_seconds: Option<u64>,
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
    /// Its etcd answers, if only to refuse the login.
    answers: bool,
    /// Its CA file has changed, and its etcd has yet to restart.
    awaits_restart: bool,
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
    let (list, init, backups) = tokio::join!(find_cluster(context), ask_init(context), look_at_store(context));
    let mut init = init.unwrap_or_default();
    (status.work, status.quota_bytes) = (std::mem::take(&mut init.work), context.settings.quota_bytes());
    status.backups = Backups { unshipped_seconds: init.unshipped_seconds, ..backups };
    let expiries = tls::expiries(&context.settings).into_iter();
    status.certificates = expiries.map(|one| (one.option, Time(one.unix_seconds))).collect();
    match list {
        None => {
            status.problem = Some("no member's etcd answers; `etcd-init plan` says what this one waits for".to_owned())
        }
        Some(list) => add_cluster(context, list, &init.conditions, &mut status).await,
    }
    status.findings = findings::of(&status, &init, &context.settings);
    print(&if as_json { serde_json::to_string_pretty(&status)? } else { text::render(&status, &context.settings) })?;
    if let Some(problem) = status.problem { bail!(problem) } else { Ok(()) }
}

fn hex(id: u64) -> String {
    format!("{id:x}")
}

async fn look_at_store(context: &Context) -> Backups {
    let (location, hints) = (&context.settings.init.snapshots.store, context.cluster_hints().await);
    let read = context.with_catalog(location, move |catalog| store::read(catalog, hints));
    let backups = Backups { store: location.to_string(), ..Backups::default() };
    match tokio::time::timeout(STORE_TIMEOUT, read).await {
        Ok(Ok(facts)) => Backups {
            last_snapshot: facts.last_snapshot.map(|item| Time(item.time())),
            first_restorable: facts.first_restorable.map(Time),
            last_good_drill: facts.last_good_drill.map(Time),
            ..backups
        },
        Ok(Err(error)) => Backups { error: Some(format!("{error:#}")), ..backups },
        Err(_) => Backups { error: Some(format!("no answer in {STORE_TIMEOUT:?}")), ..backups },
    }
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
    let voter = match super::local_voter(context).await {
        Ok(voter) => Ok(voter),
        Err(error) if error.is_bad_password() => Err(error),
        Err(_) => context.connector.voter_among(&list).await,
    };
    status.cluster_id = Some(hex(list.cluster_id));
    (status.authentication, status.problem) = match &voter {
        Ok(voter) => {
            let needs_login = voter.client.read_through_quorum().await.is_ok_and(|read| read.needs_login);
            let is_on = needs_login || context.connector.proven_password().is_some();
            (Some(if is_on { Authentication::On } else { Authentication::Off }), None)
        }
        // etcd asks who reads only once it has confirmed its quorum.
        Err(error) if error.is_bad_password() => {
            (Some(Authentication::CannotLogIn), Some(format!("cannot log in: {error}")))
        }
        Err(error) => (None, Some(format!("no read gets through quorum: {error}"))),
    };
    status.quorum = status.authentication.is_some();
    let members = voter.map_or(list.members, |voter| voter.list.members);
    let awaits_restart = async |member| {
        let vitals =
            tokio::time::timeout(VITALS_TIMEOUT, context.peers.vitals_of(member, list.cluster_id, Scope::Etcd));
        vitals.await.ok().flatten().is_some_and(|vitals| vitals.awaits_restart)
    };
    let (answers, restarts) = tokio::join!(ask(context, &members), join_all(members.iter().map(awaits_restart)));
    status.revision = answers.iter().flatten().map(|answer| answer.revision).max();
    status.members = describe(&members, &answers, &restarts);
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

fn describe(members: &[Member], answers: &[Answer], restarts: &[bool]) -> Vec<MemberStatus> {
    let furthest = answers.iter().flatten().map(|answer| answer.applied_index).max().unwrap_or(0);
    let newest = answers.iter().flatten().max_by_key(|answer| (answer.term, answer.leader_id));
    let leader = newest.map(|answer| answer.leader_id);
    let alarms: Vec<_> = answers.iter().flatten().flat_map(|answer| answer.alarms.clone()).collect();
    let describe_one = |((member, answer), awaits_restart): ((&Member, &Answer), &bool)| {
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
            answers: answer.as_ref().map_or_else(EtcdError::is_bad_password, |_| true),
            awaits_restart: *awaits_restart,
        }
    };
    let mut described: Vec<_> = members.iter().zip(answers).zip(restarts).map(describe_one).collect();
    described.sort_by(|a, b| a.name.cmp(&b.name));
    described
}
