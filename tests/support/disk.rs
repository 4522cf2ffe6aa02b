//! A disk that can lose power. With `TEST_FILE_SYSTEM`, each member's home is one, and whatever the
//! member had not flushed is gone after a kill.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;

use super::Ran;

/// Only what is used takes room.
pub const DISK_BYTES: u64 = 4 << 30;
/// Stops the file system at once. ext4 and XFS share it.
const SHUT_DOWN: u32 = 0x8004_587d;
const WITHOUT_FLUSHING: u32 = 2;
const FREEZE: u32 = 0xc004_5877;
const THAW: u32 = 0xc004_5878;
const LOOP_DEVICE_MAJOR: u32 = 7;

pub struct Disk {
    image: PathBuf,
    place: PathBuf,
}

/// Until this is dropped, every write to the disk hangs, and no signal ends a process that tries one. So drop it before
/// a kill or an unmount.
pub struct Frozen(File);

impl Drop for Frozen {
    fn drop(&mut self) {
        // SAFETY: this request ignores its argument.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), THAW as _, 0) };
        assert!(result == 0 || std::thread::panicking(), "cannot thaw: {}", std::io::Error::last_os_error());
    }
}

impl Disk {
    /// The image lies beside `place`, so a failed test keeps it.
    pub fn if_wanted(place: &Path) -> Option<Self> {
        let kind = std::env::var("TEST_FILE_SYSTEM").ok().filter(|kind| !kind.is_empty())?;
        let options: &[&str] = match kind.as_str() {
            // No blocks are reserved for root, so that a full disk is full.
            "ext4" => &["-m0", "-Elazy_journal_init"],
            "xfs" => &[],
            _ => panic!("TEST_FILE_SYSTEM={kind:?}: use ext4 or xfs"),
        };
        let disk = Self { image: place.with_extension("img"), place: place.to_owned() };
        File::create_new(&disk.image).unwrap().set_len(DISK_BYTES).unwrap();
        Ran::of(Command::new(format!("mkfs.{kind}")).args(options).arg(&disk.image)).succeeds();
        disk.mount();
        Some(disk)
    }

    /// So that a power cut takes only what the member wrote, and nothing that the test did.
    pub fn flush(&self) {
        nix::unistd::syncfs(File::open(&self.place).unwrap()).unwrap();
    }

    pub fn freeze(&self) -> Frozen {
        let root = File::open(&self.place).unwrap();
        let device = root.metadata().unwrap().dev();
        let is_mounted = device != self.image.metadata().unwrap().dev() && libc::major(device) == LOOP_DEVICE_MAJOR;
        assert!(is_mounted, "{} is not on this disk, so a freeze would hit another", self.place.display());
        // SAFETY: this request ignores its argument.
        assert_eq!(unsafe { libc::ioctl(root.as_raw_fd(), FREEZE as _, 0) }, 0);
        Frozen(root)
    }

    pub fn lose_power(&self) {
        let (root, unflushed) = (File::open(&self.place).unwrap(), self.place.join("unflushed"));
        let _may_be_full = fs::write(&unflushed, "text");
        // SAFETY: this request reads one u32, which outlives the call.
        assert_eq!(unsafe { libc::ioctl(root.as_raw_fd(), SHUT_DOWN as _, &WITHOUT_FLUSHING) }, 0);
        drop(root);
        self.unmount();
        self.mount();
        assert_ne!(fs::read(&unflushed).unwrap_or_default(), b"text", "the disk kept what was never flushed");
        let _usually_lost_too = fs::remove_file(unflushed);
    }

    fn mount(&self) {
        fs::create_dir_all(&self.place).unwrap();
        Ran::of(Command::new("mount").args(["-o", "loop"]).args([&self.image, &self.place])).succeeds();
    }

    fn unmount(&self) {
        Ran::of(Command::new("umount").arg("--lazy").arg(&self.place)).succeeds();
        // This also takes it from the namespaces of the members that run.
        fs::remove_dir(&self.place).unwrap();
        // The kernel frees the device once the last of them has let go.
        let devices = || Ran::of(Command::new("losetup").arg("--associated").arg(&self.image)).succeeds().out;
        super::until("the disk is detached", || devices().is_empty());
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.unmount();
    }
}
