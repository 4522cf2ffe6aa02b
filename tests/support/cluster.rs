//! Members on a loopback subnet of their own.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::ops::{Index, IndexMut, Range};
use std::path::{Path, PathBuf};

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, PutOptions, Txn, TxnOp};
use tempfile::TempDir;

use super::*;

pub const CLIENT_PORT: u16 = 12379;
pub const PEER_PORT: u16 = 12380;
pub const PASSWORD: &str = "pear $tone:#7";
const MAX_MEMBERS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Security {
    Plain,
    Password,
    /// Mutual TLS on both sides, and a root password.
    Full,
}

pub struct Cluster {
    /// All that could ever run, listed or not.
    pub members: Vec<Member>,
    pub access: Access,
    pub authority: Authority,
    subnet: String,
    subnet_lock: Option<TcpListener>,
    dir: TempDir,
}

impl Cluster {
    pub fn plain(size: usize) -> Self {
        Self::new(size, main_etcd(), Security::Plain)
    }

    pub fn new(size: usize, version: &str, security: Security) -> Self {
        let subnets = (0..250 * 100).map(|n| format!("127.{}.{}", 100 + n / 250, 1 + n % 250));
        let lock = |subnet: String| Some((TcpListener::bind((format!("{subnet}.254"), PEER_PORT)).ok()?, subnet));
        let (lock, subnet) = subnets.filter_map(lock).next().unwrap();
        let mut cluster = Self::on_subnet(subnet, size, version, security);
        cluster.subnet_lock = Some(lock);
        cluster
    }

    /// `subnet` is the first three bytes of addresses that nothing else uses.
    pub fn on_subnet(subnet: String, size: usize, version: &str, security: Security) -> Self {
        let dir = tempfile::Builder::new().prefix("etcd-init-test-").tempdir().unwrap();
        fs::write(dir.path().join("nsswitch.conf"), "passwd: files\ngroup: files\nhosts: files\n").unwrap();
        let authority = Authority::new(dir.path(), "ca");
        let access = Access {
            tls: (security == Security::Full).then(|| (authority.path.clone(), authority.issue("tester", &[]))),
            password: (security != Security::Plain).then(|| PASSWORD.to_owned()),
            user: None,
        };
        let mut cluster = Self { members: Vec::new(), access, authority, subnet, subnet_lock: None, dir };
        cluster.members = (0..MAX_MEMBERS).map(|index| cluster.member(index, version, security)).collect();
        cluster.set_hosts(&[]);
        cluster.list(0..size);
        cluster
    }

    /// A place to run something on this subnet, with no settings.
    pub fn host(&self, name: &str, host: usize) -> Member {
        let home = self.path(name);
        fs::create_dir(&home).unwrap();
        Member {
            name: name.to_owned(),
            address: self.address(host),
            home,
            env: [("PATH".to_owned(), std::env::var("PATH").unwrap())].into(),
            arguments: Vec::new(),
            prelude: String::new(),
            disk: None,
            init: init_under_test(),
            cluster_dir: self.dir.path().to_owned(),
            process: None,
            log_start: 0,
        }
    }

    fn member(&self, index: usize, version: &str, security: Security) -> Member {
        let mut member = self.host(&format!("m-{index}"), index + 1);
        member.disk = Disk::if_wanted(&member.home);
        let Member { name, address, home, .. } = &member;
        let scheme = if security == Security::Full { "https" } else { "http" };
        let [client, peer] = [CLIENT_PORT, PEER_PORT].map(|port| format!("{scheme}://{address}:{port}"));
        let path = |path: &Path| path.display().to_string();
        let variables = [
            ("RESOLV_MULTI", "on".to_owned()),
            ("ETCD_NAME", name.clone()),
            ("ETCD_DATA_DIR", path(&home.join("data"))),
            ("ETCD_CONF_FILE", path(&home.join("etcd.yaml"))),
            ("ETCD_SNAPSHOTS_DIR", path(&self.path("snapshots"))),
            ("ETCD_DAEMON_USER", "root".to_owned()),
            ("ETCD_LISTEN_CLIENT_URLS", client.clone()),
            ("ETCD_ADVERTISE_CLIENT_URLS", client),
            ("ETCD_LISTEN_PEER_URLS", peer.clone()),
            ("ETCD_INITIAL_ADVERTISE_PEER_URLS", peer),
        ];
        member.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        member.use_etcd(version);
        match security {
            Security::Plain => member.set("ALLOW_NONE_AUTHENTICATION", "yes"),
            _ => member.set("ETCD_ROOT_PASSWORD", PASSWORD).set("ETCD_BCRYPT_COST", "4"),
        };
        if security == Security::Full {
            self.authority.equip(&mut member, "ETCD_");
            self.authority.equip(&mut member, "ETCD_PEER_");
        }
        member
    }

    pub fn address(&self, host: usize) -> String {
        format!("{}.{host}", self.subnet)
    }

    /// A port on this subnet for the test itself to serve.
    ///
    /// Nothing tells when such a port is free again: its thread may outlive the test, and another
    /// test's fork holds a copy until it has run its program. So no later cluster gets this subnet.
    pub fn listen(&self, address: &str, port: u16) -> TcpListener {
        if let Some(lock) = &self.subnet_lock {
            std::mem::forget(lock.try_clone().unwrap());
        }
        TcpListener::bind((address, port)).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces what names resolve to. In place, since the file is mounted.
    pub fn set_hosts(&self, hosts: &[(&str, &str)]) {
        use std::io::Write;
        let lines = hosts.iter().map(|(name, address)| format!("{address} {name}\n"));
        let mut file = fs::File::options().create(true).write(true).truncate(false).open(self.path("hosts")).unwrap();
        file.write_all(
            format!("{:\n<2048}", "127.0.0.1 localhost\n".to_owned() + &lines.collect::<String>()).as_bytes(),
        )
        .unwrap();
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.members.iter_mut().for_each(|member| _ = member.set(name, &value));
        self
    }

    /// Sets the member list that each gets at its next start.
    pub fn list(&mut self, listed: Range<usize>) -> &mut Self {
        let pairs: Vec<_> =
            self.members[listed].iter().map(|member| format!("{}={}", member.name, member.peer_url())).collect();
        self.set("ETCD_INITIAL_CLUSTER", pairs.join(","))
    }

    pub fn start(&mut self, indexes: Range<usize>) -> &mut Self {
        self.members[indexes].iter_mut().for_each(|member| _ = member.start());
        self
    }

    /// All at once.
    pub fn stop(&mut self, indexes: Range<usize>, signal: Signal) -> &mut Self {
        std::thread::scope(|scope| {
            self.members[indexes].iter_mut().for_each(|member| drop(scope.spawn(move || member.stop(signal))))
        });
        self
    }

    pub fn wipe(&mut self, indexes: Range<usize>) -> &mut Self {
        self.members[indexes].iter_mut().for_each(|member| _ = member.wipe());
        self
    }

    /// Starts the first `size` members, and returns their ids once they all serve.
    #[track_caller]
    pub fn form(&mut self, size: usize) -> BTreeMap<String, u64> {
        self.start(0..size).settles(0..size)
    }

    /// Waits until exactly these members are the voters, in one cluster, and each of them serves.
    /// No init may have exited. Returns their ids by name.
    #[track_caller]
    pub fn settles(&mut self, voters: impl IntoIterator<Item = usize>) -> BTreeMap<String, u64> {
        let voters: Vec<_> = voters.into_iter().collect();
        let names: Vec<_> = voters.iter().map(|index| (self[*index].name.clone(), false)).collect();
        let entries = eventually(&format!("the voters are {voters:?}"), || {
            self.members.iter_mut().filter(|member| member.is_started()).for_each(Member::assert_running);
            let lists = voters
                .iter()
                .map(|index| self.access.members(self[*index].client_url()))
                .collect::<Result<Vec<_>, _>>()?;
            let found: Vec<_> = lists[0].iter().map(|entry| (entry.name.clone(), entry.learner)).collect();
            if found == names && lists.iter().all(|list| *list == lists[0]) {
                Ok(lists[0].clone())
            } else {
                Err(format!("{lists:?}"))
            }
        });
        entries.into_iter().map(|entry| (entry.name, entry.id)).collect()
    }

    /// The member list as the member at `index` gives it, once it serves.
    #[track_caller]
    pub fn entries(&self, index: usize) -> Vec<Entry> {
        eventually("a member list", || self.access.members(self[index].client_url()))
    }

    #[track_caller]
    pub fn put(&self, index: usize, key: &str, value: &str) -> i64 {
        eventually("a write", || self.access.put(self[index].client_url(), key, value))
    }

    #[track_caller]
    pub fn get(&self, index: usize, key: &str) -> Option<String> {
        eventually("a read", || self.access.read(self[index].client_url(), key)).remove(key)
    }

    /// Writes to whichever member takes it, until checked.
    pub fn writer(&self) -> Writer {
        Writer::start(self.access.clone(), self.members.iter().map(|member| member.client_url().to_owned()).collect())
    }

    /// Stops the writer, and finds every write that was acknowledged on each of these members.
    #[track_caller]
    pub fn holds_all_of(&self, writer: Writer, members: impl IntoIterator<Item = usize>) {
        writer.makes_progress();
        let acknowledged = writer.finish();
        for index in members {
            let stored = eventually("a read", || self.access.read(self[index].client_url(), "written/"));
            let lost: Vec<_> = acknowledged.iter().filter(|write| !stored.contains_key(&write.key)).collect();
            assert!(
                lost.is_empty(),
                "m-{index} lacks {} of {} writes: {:?}",
                lost.len(),
                acknowledged.len(),
                lost.first()
            );
        }
    }

    /// Removes a member as an operator would, once etcd allows it.
    #[track_caller]
    pub fn remove_by_hand(&self, through: usize, id: u64) {
        let is_listed = || self.entries(through).iter().any(|entry| entry.id == id);
        eventually("the removal", || match self[through].run(&["etcdctl", "member", "remove", &format!("{id:x}")]) {
            ran if is_listed() => Err(ran.err),
            _ => Ok(()),
        });
    }

    /// Adds root and turns authentication on, as an operator would.
    #[track_caller]
    pub fn enable_authentication_by_hand(&self, through: usize, password: &str) {
        self[through].run(&["etcdctl", "user", "add", &format!("root:{password}")]).succeeds();
        self[through].run(&["etcdctl", "auth", "enable"]).succeeds();
    }

    #[track_caller]
    pub fn raise_alarm(&self, through: usize, kind: AlarmType, member_id: u64) {
        let mut options = AlarmOptions::new();
        options.with_member(member_id);
        let raise = async |mut etcd: etcd_client::Client| etcd.alarm(AlarmAction::Activate, kind, Some(options)).await;
        self.access.call(self[through].client_url(), raise).unwrap();
    }

    /// As `form`, and then waits until the founding is over on each.
    #[track_caller]
    pub fn form_until_ready(&mut self, size: usize) -> BTreeMap<String, u64> {
        let ids = self.form(size);
        self.members[..size].iter().for_each(Member::becomes_ready);
        ids
    }

    /// Gives each member the init's own port.
    pub fn with_http(&mut self) -> &mut Self {
        for member in &mut self.members {
            member.set("ETCD_INIT_HTTP_ADDRESS", format!("{}:{HTTP_PORT}", member.address));
        }
        self
    }

    /// Its index, among the first `size`.
    #[track_caller]
    pub fn leader(&self, size: usize) -> usize {
        let leads = |index: &usize| {
            let status = self.access.call(self[*index].client_url(), async |mut etcd| etcd.status().await);
            status.is_ok_and(|status| status.leader() == status.header().unwrap().member_id())
        };
        eventually("a leader", || (0..size).find(leads).ok_or("none"))
    }

    #[track_caller]
    pub fn has_equal_hashes(&self, size: usize) {
        let hash =
            |member: &Member| self.access.call(member.client_url(), async |mut etcd| Ok(etcd.hash_kv(0).await?.hash()));
        eventually("all have one hash", || {
            let hashes = self.members[..size].iter().map(hash).collect::<Result<Vec<_>, _>>()?;
            hashes.iter().all(|hash| *hash == hashes[0]).then_some(()).ok_or(format!("{hashes:?}"))
        });
    }

    /// Adds about so many MiB that do not compress.
    pub fn fill(&self, index: usize, mebibytes: usize) {
        let mut value = vec![0; 1 << 20];
        for number in 0..mebibytes {
            ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut value).unwrap();
            let put =
                async |mut etcd: etcd_client::Client| etcd.put(format!("filler/{number}"), value.clone(), None).await;
            eventually("a write", || self.access.call(self[index].client_url(), put));
        }
    }

    /// Adds so many keys, with values of `value_bytes`. One key in ten has a lease, which ten keys share. etcd takes
    /// far longer to load these than a few large values.
    pub fn fill_with_small_keys(&self, index: usize, keys: usize, value_bytes: usize) {
        const KEYS_PER_LEASE_GRANT: usize = 100;
        const CALLERS: usize = 8;
        let fill = async {
            let etcd = self.access.connect(self[index].client_url()).await?;
            let caller = async |first: usize| {
                let mut etcd = etcd.clone();
                for batch in (first..keys.div_ceil(KEYS_PER_LEASE_GRANT)).step_by(CALLERS) {
                    let lease = etcd.lease_grant(86_400, None).await?.id();
                    let mut value = vec![0; value_bytes];
                    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut value).unwrap();
                    let put = |number| {
                        let options = (number % 10 == 0).then(|| PutOptions::new().with_lease(lease));
                        TxnOp::put(format!("small/{number}/{batch}"), value.clone(), options)
                    };
                    etcd.txn(Txn::new().and_then(Vec::from_iter((0..KEYS_PER_LEASE_GRANT).map(put)))).await?;
                }
                Ok::<_, etcd_client::Error>(())
            };
            futures_util::future::try_join_all((0..CALLERS).map(caller)).await
        };
        block_on(fill).unwrap();
    }

    /// With `snapshot save`. Gives its location.
    #[track_caller]
    pub fn save(&self, index: usize) -> String {
        self[index].run(&["snapshot", "save", "--json"]).succeeds().json()["saved"]["location"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The inits' lines, and etcd's fatal ones.
    pub fn show_logs(&self) {
        for member in &self.members {
            let log = member.whole_log();
            let ours = log.lines().filter(|line| {
                line.get(10..11) == Some("T")
                    || line.contains("\"message\":")
                    || line.contains("fatal")
                    || line.contains("panic")
            });
            ours.for_each(|line| eprintln!("{}: {line}", member.name));
        }
    }

    /// With etcdctl.
    pub fn save_snapshot(&self, index: usize, name: &str) -> PathBuf {
        let path = self.path("snapshots").join(name);
        fs::create_dir_all(self.path("snapshots")).unwrap();
        self[index].run(&["etcdctl", "snapshot", "save", path.to_str().unwrap()]).succeeds();
        path
    }
}

impl Index<usize> for Cluster {
    type Output = Member;

    fn index(&self, index: usize) -> &Member {
        &self.members[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Member {
        &mut self.members[index]
    }
}

impl Drop for Cluster {
    /// A failed test shows the inits' lines, and keeps the volumes and whole logs.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_logs();
            eprintln!("kept {}", self.dir.path().display());
            self.dir.disable_cleanup(true);
        }
    }
}
