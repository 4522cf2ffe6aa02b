//! Runs a test with a network, mounts and processes of its own, which all end with it.

use std::process::{Command, Stdio};

use super::Ran;

const IS_ISOLATED: &str = "TEST_IS_ISOLATED";

/// Starts the calling test again inside the namespaces, where `test` then runs.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(IS_ISOLATED).is_some() {
        let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
        Ran::of(Command::new("ip").args(["link", "set", "lo", "up"]).env("PATH", path)).succeeds();
        return test();
    }
    let mut command = Command::new("unshare");
    if !nix::unistd::geteuid().is_root() {
        command.args(["--user", "--map-root-user"]);
    }
    command.args(["--net", "--pid", "--fork", "--kill-child", "--mount-proc"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(IS_ISOLATED, "yes");
    // A soak shows its progress.
    if std::env::args().any(|argument| argument == "--nocapture") {
        command.stderr(Stdio::inherit());
    }
    let ran = Ran::of(&mut command).succeeds();
    assert!(ran.out.contains("1 passed"), "{}", ran.out);
    ran.out.lines().filter(|line| line.starts_with("measured: ")).for_each(|line| println!("{line}"));
}
