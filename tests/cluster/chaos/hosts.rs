//! Gives each member a network and a disk that can fail. Only for a test's own namespaces.

use std::io::Write;
use std::process::Command;

use crate::support::*;

pub const SUBNET: &str = "10.77.0";

/// For the two WAL files that etcd may take while a disk is being filled.
const HEADROOM: u64 = 150 << 20;

fn shell(lines: &str) {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    Ran::of(Command::new("sh").args(["-ec", lines]).env("PATH", path)).succeeds();
}

fn enter(member: &Member) -> String {
    format!("nsenter --net={}", member.home.with_extension("network").display())
}

fn on(member: &Member, lines: &str) {
    shell(&format!("{} sh -ec '{lines}'", enter(member)));
}

/// The test's clients stay on the bridge, and so reach both sides of a partition.
pub fn build(cluster: &mut Cluster) {
    shell(&format!("ip link add switch type bridge; ip address add {SUBNET}.254/24 dev switch; ip link set switch up"));
    for member in &mut cluster.members {
        let (name, address, home) = (&member.name, &member.address, member.home.display());
        shell(&format!(
            "touch {home}.network; unshare --net={home}.network true
            ip link add {name} type veth peer name wire netns {home}.network
            ip link set {name} master switch up
            mkdir -m 700 {home}/data"
        ));
        if member.disk.is_none() {
            shell(&format!("mount -t tmpfs -o size={DISK_BYTES},mode=700 disk {home}/data"));
        }
        // Table 7 leads to a gateway that does not exist, so a sender hears nothing, not even an error.
        on(
            member,
            &format!(
                "ip link set lo up; ip address add {address}/24 dev wire; ip link set wire up
            ip neighbour add {SUBNET}.250 lladdr 02:00:00:00:00:fa dev wire
            ip route add default via {SUBNET}.250 table 7"
            ),
        );
        member.prelude = format!("set -- {} \"$@\"", enter(member));
    }
}

/// For a server that every member reaches, whatever the partition.
pub fn add_to_switch(server: &Member) {
    shell(&format!("ip address add {}/24 dev switch", server.address));
}

pub fn drop_packets(from: &Member, to: &Member) {
    on(from, &format!("ip rule add to {} table 7", to.address));
}

/// Answers on connections that the other side opened still pass.
pub fn drop_calls(from: &Member, to: &Member) {
    on(from, &format!("ip rule add to {} dport {CLIENT_PORT}-{PEER_PORT} table 7", to.address));
}

pub fn reconnect(member: &Member) {
    on(member, "ip rule flush table 7");
}

fn resize_tmpfs(member: &Member, bytes: u64) {
    // In a user namespace, the kernel shows options that it would not take back.
    shell(&format!("mount --options-mode ignore -o remount,size={bytes} {}", member.data_dir().display()));
}

pub fn fill_disk(member: &Member) {
    let (space, path) = (nix::sys::statvfs::statvfs(&member.data_dir()).unwrap(), member.data_dir().join("ballast"));
    let (size, free) = (space.blocks() * space.fragment_size(), space.blocks_available() * space.fragment_size());
    let mut ballast = std::fs::File::options().create(true).append(true).open(&path).unwrap();
    match member.disk {
        None => resize_tmpfs(member, size - free + HEADROOM),
        Some(_) if free > HEADROOM => shell(&format!("fallocate --length {} {}", free - HEADROOM, path.display())),
        Some(_) => {}
    }
    while ballast.write_all(&[0; 1 << 16]).is_ok() {}
}

pub fn free_disk(member: &Member) {
    let was_full = std::fs::remove_file(member.data_dir().join("ballast")).is_ok();
    if was_full && member.disk.is_none() {
        resize_tmpfs(member, DISK_BYTES);
    }
}

pub fn wipe_disk(member: &Member) {
    shell(&format!("find {} -mindepth 1 -delete", member.data_dir().display()));
}

/// The disks end with the test's namespaces.
pub fn keep_disk(member: &Member) {
    let _files_may_come_and_go = Command::new("cp")
        .args(["-a", "--sparse=always"])
        .arg(member.data_dir())
        .arg(member.home.with_extension("kept"))
        .status();
}
