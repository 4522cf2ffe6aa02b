//! A load with every kind of request, and all that a restore must have alike.

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Compare, CompareOp, DeleteOptions};
use etcd_client::{Error, GetOptions, Permission, PutOptions, Txn, TxnOp};

use crate::support::*;

#[derive(Debug, PartialEq)]
pub struct State {
    pub revision: i64,
    /// Each with its value, its two revisions, its version and its lease.
    pub keys: Vec<String>,
    pub hash: u32,
    users: Vec<String>,
    roles: Vec<String>,
    leases: Vec<(i64, i64)>,
    alarms: Vec<String>,
}

impl State {
    /// `revision` is 0 for the latest.
    pub fn of(access: &Access, url: &str, revision: i64) -> Self {
        let read = async || {
            let mut etcd = access.connect(url).await?;
            let all = GetOptions::new().with_all_keys().with_revision(revision);
            let found = etcd.kv_client().max_decoding_message_size(usize::MAX).get("", Some(all)).await?;
            let revision = if revision == 0 { found.header().unwrap().revision() } else { revision };
            let (mut users, mut roles, mut leases) = (Vec::new(), Vec::new(), Vec::new());
            for user in etcd.user_list().await?.users() {
                users.push(format!("{user} {:?}", etcd.user_get(user).await?.roles()));
            }
            for role in etcd.role_list().await?.roles().iter().filter(|role| *role != "root") {
                roles.push(format!("{role} {:?}", etcd.role_get(role).await?.permissions()));
            }
            for lease in etcd.leases().await?.leases() {
                leases.push((lease.id(), etcd.lease_time_to_live(lease.id(), None).await?.granted_ttl()));
            }
            leases.sort_unstable();
            let alarms = etcd.alarm(AlarmAction::Get, AlarmType::None, None).await?;
            let alarms = alarms.alarms().iter().map(|alarm| format!("{:?}", alarm.alarm())).collect();
            let keys = found.kvs().iter().map(|pair| format!("{pair:?}")).collect();
            Ok::<_, Error>(Self {
                revision,
                keys,
                hash: etcd.hash_kv(revision).await?.hash(),
                users,
                roles,
                leases,
                alarms,
            })
        };
        eventually("its state", || block_on(read()))
    }
}

/// One round. Its names begin with `round`.
pub fn mixed(cluster: &Cluster, through: usize, round: &str) {
    let url = cluster[through].client_url();
    let load = async {
        let mut etcd = cluster.access.connect(url).await?;
        keys_and_leases(&mut etcd, round).await?;
        etcd.role_add(round).await?;
        etcd.role_grant_permission(round, Permission::read_write(round).with_prefix()).await?;
        etcd.user_add(round, "first", None).await?;
        etcd.user_grant_role(round, round).await?;
        etcd.user_change_password(round, "lime").await?;
        if cluster.access.password.is_some() {
            let mut user = cluster.access.connect_as(url, round, "lime").await?;
            user.put(format!("{round}/by-its-user"), "allowed", None).await?;
            user.put("forbidden", "refused", None).await.unwrap_err();
        }
        Ok::<_, Error>(())
    };
    block_on(load).unwrap();
    until("the short lease expires", || cluster.get(through, &format!("{round}/short-lived")).is_none());
}

async fn keys_and_leases(etcd: &mut Client, round: &str) -> Result<(), Error> {
    let key = |name: &str| format!("{round}/{name}");
    let with = |lease: i64| Some(PutOptions::new().with_lease(lease));
    let mut leases = Vec::new();
    for (name, seconds) in [("short-lived", 1), ("long-lived", 3600), ("revoked", 3600)] {
        leases.push(etcd.lease_grant(seconds, None).await?.id());
        etcd.put(key(name), name, with(leases[leases.len() - 1])).await?;
    }
    etcd.lease_revoke(leases[2]).await?;
    etcd.put(key("no-such-lease"), "", with(leases[2])).await.unwrap_err();
    for number in 0..30 {
        let name = key(&format!("{}", number % 7));
        let revision = etcd.put(name.clone(), [number; 40], None).await?.header().unwrap().revision();
        let is_new = Compare::version(name.clone(), CompareOp::Less, 3);
        let both = [TxnOp::put(key("a"), [number], None), TxnOp::delete(key("b"), None)];
        etcd.txn(Txn::new().when([is_new]).and_then(both).or_else([TxnOp::get(name, None)])).await?;
        if number == 12 {
            etcd.delete(key("1"), Some(DeleteOptions::new().with_range(key("4")))).await?;
            etcd.compact(revision, Some(CompactionOptions::new().with_physical())).await?;
        }
    }
    etcd.delete(key("absent"), None).await.map(drop)
}

/// The members must be paused, or the init clears the alarm.
pub fn with_full_quota(cluster: &Cluster, through: usize, is_disarmed: bool) {
    let member_id = cluster.entries(through)[0].id;
    cluster.raise_alarm(through, AlarmType::Nospace, member_id);
    let meanwhile = async |mut etcd: Client| {
        etcd.delete("doomed", None).await?;
        etcd.put("refused/by-the-alarm", "", None).await.unwrap_err();
        let mut options = AlarmOptions::new();
        options.with_member(member_id);
        if is_disarmed {
            etcd.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options)).await?;
        }
        Ok(())
    };
    cluster.access.call(cluster[through].client_url(), meanwhile).unwrap();
}

/// The state of the db that `reset` makes for that moment. The last member runs it as plain etcd, with its revisions
/// as they are, which a recovery would raise.
pub fn restored(cluster: &mut Cluster, moment: &[&str]) -> State {
    let timeline = super::listed(&cluster[0])[0]["timeline"].as_str().unwrap().to_owned();
    let (spare, access) = (&mut cluster.members[4], cluster.access.clone());
    spare.set("ETCD_INITIAL_CLUSTER", format!("m-4={}", spare.peer_url()));
    spare.run(&[&["reset", "--yes", "--timeline", &timeline], moment].concat()).succeeds();
    let db = spare.home.join("restored.db");
    std::fs::rename(spare.data_dir().join("etcd-init/reset.db"), &db).unwrap();
    spare.wipe();
    let tools =
        ["etcdutl", "etcdctl"].map(|name| std::path::Path::new(&spare.env["ETCD_INIT_ETCD_BIN"]).with_file_name(name));
    let mut restore = std::process::Command::new(tools.iter().find(|tool| tool.exists()).unwrap());
    restore
        .args(["snapshot", "restore", "--skip-hash-check", "--name=m-4"])
        .arg(db)
        .arg("--data-dir")
        .arg(spare.data_dir());
    restore.args([
        "--initial-cluster",
        &spare.env["ETCD_INITIAL_CLUSTER"],
        "--initial-advertise-peer-urls",
        spare.peer_url(),
    ]);
    Ran::of(&mut restore).succeeds();
    let state = State::of(&access, spare.start_bare().client_url(), 0);
    spare.halt();
    spare.wipe();
    state
}
