//! One member: its variables, volume, log and process.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};

use super::*;

pub struct Member {
    pub name: String,
    pub address: String,
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    pub arguments: Vec<String>,
    /// Shell lines that run inside the namespaces, before the init.
    pub prelude: String,
    pub disk: Option<Disk>,
    /// The build of the init that its next start, and each command, runs.
    pub init: PathBuf,
    pub(super) cluster_dir: PathBuf,
    pub(super) process: Option<Child>,
    pub(super) log_start: usize,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// The switch of a directory that hangs. The hang ends when this is dropped.
pub struct Hang {
    lock: File,
    path: PathBuf,
}

impl Hang {
    pub fn hang(&self) {
        self.lock.lock().unwrap();
    }

    /// The calls that were blocked go on.
    pub fn unhang(&self) {
        self.lock.unlock().unwrap();
    }

    /// Each call that has ever been blocked, as `main open64 /a/file`. Any other thread than PID 1's own is `other`.
    pub fn blocked_calls(&self) -> Vec<String> {
        fs::read_to_string(&self.path).unwrap().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn spared_the_main_thread(&self) {
        let on_main: Vec<_> = self.blocked_calls().into_iter().filter(|call| call.starts_with("main ")).collect();
        assert!(on_main.is_empty(), "the main thread was blocked: {on_main:?}");
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn fails_saying(self, words: &[&str]) -> Self {
        assert_eq!(self.code, 1, "{}{}", self.out, self.err);
        words.iter().for_each(|words| assert!(self.err.contains(words), "no {words:?} in:\n{}", self.err));
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON in:\n{}{}", self.out, self.err))
    }
}

impl Member {
    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.env.insert(name.to_owned(), value.as_ref().to_str().unwrap().to_owned());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.join("data")
    }

    pub fn peer_url(&self) -> &str {
        &self.env["ETCD_INITIAL_ADVERTISE_PEER_URLS"]
    }

    pub fn client_url(&self) -> &str {
        &self.env["ETCD_ADVERTISE_CLIENT_URLS"]
    }

    pub fn use_etcd(&mut self, version: &str) -> &mut Self {
        self.set("ETCD_INIT_ETCD_BIN", etcd_tool(version, "etcd"))
    }

    /// Puts a shell script in front of etcd. It can find the real one in `$etcd`.
    pub fn wrap_etcd(&mut self, lines: &str) -> &mut Self {
        let (path, etcd) = (self.home.join("wrapper"), self.env["ETCD_INIT_ETCD_BIN"].clone());
        for tool in ["etcdctl", "etcdutl"] {
            let _may_be_there = std::os::unix::fs::symlink(Path::new(&etcd).with_file_name(tool), self.home.join(tool));
        }
        // Written by a child: a file that another test's fork holds open for writing cannot run.
        let script = format!("#!/bin/sh\netcd='{etcd}'\n{lines}\nexec \"$etcd\" \"$@\"\n");
        Ran::of(Command::new("sh").args(["-c", "printf %s \"$1\" >\"$0\""]).arg(&path).arg(script)).succeeds();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self.set("ETCD_INIT_ETCD_BIN", path)
    }

    /// Has the init end as if killed at that step, counted over those calls.
    pub fn cut_at(&mut self, calls: &str, step: u32) -> &mut Self {
        self.preload().set("CUT_CALLS", calls).set("CUT_AT", step.to_string())
    }

    /// From the next start, the switch can block each call of the init on a file under `directory`. That includes the
    /// commands of `run`, but never etcd. `HANG_CALLS`, as `write fsync`, narrows it to those calls.
    pub fn hang_under(&mut self, directory: impl AsRef<Path>) -> Hang {
        let path = self.home.with_extension("hang");
        self.preload().set("HANG_UNDER", directory.as_ref()).set("HANG_LOCK", &path);
        Hang { lock: File::create(&path).unwrap(), path }
    }

    fn preload(&mut self) -> &mut Self {
        let library = Path::new(INIT).with_file_name("examples/libcut.so");
        assert!(library.exists(), "{} is missing; run scripts/test, which builds it", library.display());
        self.set("LD_PRELOAD", library)
    }

    #[track_caller]
    pub fn becomes_ready(&self) {
        eventually("it is ready", || {
            Some(self.run(&["health", "ready"])).filter(|ran| ran.code != 0).map_or(Ok(()), |ran| Err(ran.err))
        });
    }

    /// From the init's own port.
    #[track_caller]
    pub fn fetch(&self, route: &str) -> (u16, String) {
        eventually("the init's port answers", || {
            http(&format!("{}:{HTTP_PORT}", self.address), &format!("GET {route}"), "")
        })
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.as_mut().expect("not started").try_wait().unwrap().is_some()
    }

    pub fn wal(&self) -> PathBuf {
        let files = self.data_dir().join("member/wal").read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|extension| extension == "wal")).max().unwrap()
    }

    pub fn db(&self) -> PathBuf {
        self.data_dir().join("member/snap/db")
    }

    /// `program` as PID 1. Names resolve from the cluster's hosts file alone, so no test asks real DNS.
    pub fn in_namespace(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("unshare");
        if !geteuid().is_root() {
            command.args(["--user", "--map-root-user"]);
        }
        let mounts = "for file in hosts nsswitch.conf; do mount --bind \"$0/$file\" /etc/$file; done";
        command.args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]);
        command.arg(format!("{mounts}\n{}\nexec \"$@\"", self.prelude)).arg(&self.cluster_dir).arg(program.as_ref());
        command.env_clear().envs(&self.env).current_dir(&self.home);
        command
    }

    /// A static build would ignore the library that cuts it.
    fn program(&self) -> &Path {
        if self.env.contains_key("LD_PRELOAD") { Path::new(INIT) } else { &self.init }
    }

    /// Runs a subcommand with this member's settings, as `docker exec` would.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.in_namespace(self.program()).args(arguments))
    }

    pub fn start(&mut self) -> &mut Self {
        let mut command = self.in_namespace(self.program());
        command.args(&self.arguments);
        self.spawn(command)
    }

    /// etcd alone, reading the same variables, as under another entrypoint.
    pub fn start_bare(&mut self) -> &mut Self {
        // Not as PID 1, where etcd stops differently.
        let mut command = self.in_namespace(init_under_test());
        command.args(["env", &self.env["ETCD_INIT_ETCD_BIN"]]);
        self.spawn(command)
    }

    pub fn spawn(&mut self, mut command: Command) -> &mut Self {
        assert!(self.process.is_none(), "{} already runs", self.name);
        self.log_start = self.whole_log().len();
        self.disk.iter().for_each(Disk::flush);
        let log = File::options().create(true).append(true).open(self.log_file()).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.process = Some(command.spawn().expect("unshare, from util-linux, is needed"));
        self
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    /// The init, as seen from outside its namespace.
    pub fn pid(&self) -> Pid {
        let unshare = Pid::from_raw(self.process.as_ref().expect("not started").id() as i32);
        eventually("the init starts", || children_of(unshare).pop().ok_or("no child"))
    }

    pub fn etcd_pid(&self) -> Pid {
        let is_etcd = |pid: &Pid| {
            fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains("--config-file"))
        };
        eventually("etcd starts", || children_of(self.pid()).into_iter().find(is_etcd).ok_or("no such child"))
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// SIGKILL to PID 1 kills the whole namespace, and cuts the power of a `Disk`.
    #[track_caller]
    pub fn stop(&mut self, signal: Signal) {
        self.assert_running();
        self.signal(signal);
        let code = self.exit_code();
        assert!(signal == SIGKILL || code == 0, "{} stopped with status {code}", self.name);
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        let process = self.process.as_mut().expect("not started");
        let status = eventually("the init exits", || process.try_wait().unwrap().ok_or("it runs"));
        self.process = None;
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        self.disk.iter().filter(|_| code == 128 + SIGKILL as i32).for_each(Disk::lose_power);
        code
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        let status = self.process.as_mut().expect("not started").try_wait().unwrap();
        assert_eq!(status, None, "the init of {} exited", self.name);
    }

    /// Kills it, unless it has ended or was never started.
    pub fn halt(&mut self) {
        if let Some(mut process) = self.process.take()
            && process.try_wait().unwrap().is_none()
        {
            // The init goes first, so that unshare returns only once the namespace is empty.
            match children_of(Pid::from_raw(process.id() as i32)).pop() {
                Some(init) => drop(kill(init, SIGKILL)),
                None => drop(process.kill()),
            }
            process.wait().unwrap();
        }
    }

    pub fn wipe(&mut self) -> &mut Self {
        assert!(self.process.is_none());
        fs::remove_dir_all(self.data_dir()).unwrap();
        self
    }

    pub fn has_data(&self) -> bool {
        self.data_dir().join("member/wal").exists()
    }

    pub fn set_aside(&self) -> Vec<PathBuf> {
        let copies = self.data_dir().join("etcd-init/set-aside").read_dir();
        copies.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    /// Beside its home, which may lose power.
    fn log_file(&self) -> PathBuf {
        self.home.with_extension("log")
    }

    pub fn whole_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    /// Since the last start.
    pub fn log(&self) -> String {
        self.whole_log().split_off(self.log_start)
    }

    /// Waits for a line that has all of `words`, and returns it.
    #[track_caller]
    pub fn logs(&self, words: &[&str]) -> String {
        eventually(&format!("{} logs {words:?}", self.name), || {
            let log = self.log();
            log.lines()
                .find(|line| words.iter().all(|words| line.contains(words)))
                .map(str::to_owned)
                .ok_or("no such line")
        })
    }

    /// What etcd 3.5 says that it was started with.
    pub fn etcd_start_line(&self) -> serde_json::Value {
        serde_json::from_str(&self.logs(&["\"starting an etcd server\"", "}"])).unwrap()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.halt();
    }
}
