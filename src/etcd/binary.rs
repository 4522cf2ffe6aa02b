//! The etcd binary and the tools beside it.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::Pid;

use super::capabilities;
use crate::config::{InitSettings, PASSED_TO_ETCD, Version};
use crate::process::{Children, is_runnable, on_path};

#[derive(Clone, Debug)]
pub struct Binary {
    pub path: PathBuf,
}

impl Binary {
    pub fn find(init: &InitSettings) -> Result<Self, String> {
        let name = init.etcd_bin.as_deref().unwrap_or(Path::new("etcd"));
        let path = match name.components().count() {
            1 => on_path(name.as_os_str()),
            _ => Some(name.to_owned()).filter(|path| is_runnable(path)),
        };
        let path = path.and_then(|path| std::path::absolute(path).ok());
        path.map(|path| Self { path })
            .ok_or_else(|| format!("cannot run {name:?}; install etcd, or set this to its path"))
    }

    /// The tool beside etcd, else the one on `PATH`.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let beside = [Some(self.path.clone()), self.path.canonicalize().ok()];
        let mut beside = beside.into_iter().flatten().map(|etcd| etcd.with_file_name(name));
        beside.find(|path| is_runnable(path)).or_else(|| on_path(name.as_ref()))
    }

    /// Changes when the binary is replaced, and stays the same across containers of one image.
    pub fn fingerprint(&self) -> String {
        let path = self.path.canonicalize().unwrap_or_default();
        let stamp = path.metadata().map(|file| format!("{} {}.{}", file.len(), file.mtime(), file.mtime_nsec()));
        format!("{} {}", path.display(), stamp.unwrap_or_default())
    }

    /// This runs etcd, which takes 15 ms or more.
    pub async fn ask_version(&self, children: &Children) -> Result<Version> {
        let path = self.path.display();
        let ran = children.output(Self::command(&self.path).arg("--version")).await;
        let (status, output) =
            ran.with_context(|| format!("cannot run {path}; set ETCD_INIT_ETCD_BIN to etcd's path"))?;
        let version = output.lines().find_map(|line| Version::parse(line.strip_prefix("etcd Version:")?));
        version.with_context(|| {
            format!(
                "`{path} --version` {status} and named no etcd 3.x: {output:?}; set ETCD_INIT_ETCD_BIN to etcd's path"
            )
        })
    }

    /// A command for etcd or one of its tools, which sees none of the init's variables: they hold
    /// secrets, and etcdctl refuses a flag that repeats one.
    pub fn command(program: &Path) -> Command {
        Self::command_on(env::consts::ARCH, program)
    }

    fn command_on(machine: &str, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let is_ours = ["ETCD_", "ETCDCTL_", "ETCDUTL_", "AWS_"].iter().any(|prefix| text.starts_with(prefix));
            if is_ours && text != PASSED_TO_ETCD {
                command.env_remove(&name);
            }
        }
        if env::var_os(PASSED_TO_ETCD).is_none_or(|set| set.is_empty())
            && let Some(arch) = capabilities::arch_to_allow(machine)
        {
            command.env(PASSED_TO_ETCD, arch);
        }
        if let Some(limit) = gomaxprocs() {
            command.env("GOMAXPROCS", limit.to_string());
        }
        command
    }

    pub fn sets_gomaxprocs() -> bool {
        gomaxprocs().is_some()
    }
}

/// Older Go counts the machine's cores, and is then throttled by the container's quota. The user's own value stands.
fn gomaxprocs() -> Option<usize> {
    if env::var_os("GOMAXPROCS").is_some_and(|set| !set.is_empty()) {
        return None;
    }
    let allowed = std::thread::available_parallelism().ok()?.get();
    let affinity = nix::sched::sched_getaffinity(Pid::this()).ok()?;
    let cores = (0..nix::sched::CpuSet::count()).filter(|core| affinity.is_set(*core) == Ok(true)).count();
    (allowed < cores).then_some(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_3_4_is_allowed_to_run_on_arm64() {
        let allowed = |machine| {
            let command = Binary::command_on(machine, Path::new("etcd"));
            command.get_envs().find(|(name, _)| *name == "ETCD_UNSUPPORTED_ARCH")?.1?.to_str().map(str::to_owned)
        };
        assert_eq!([allowed("aarch64"), allowed("x86_64")], [Some("arm64".to_owned()), None]);
    }
}
