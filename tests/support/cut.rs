//! A preloaded library that gives the init two faults.
//!
//! A cut ends it as SIGKILL would, at an exact step. `CUT_CALLS` names the calls that count, and `CUT_AT` the step:
//! each call is two, its start and its end.
//!
//! A hang blocks its calls on paths that start with `HANG_UNDER`, for as long as the test holds a lock on `HANG_LOCK`.
//! `HANG_CALLS` narrows that to some calls.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
const AT_FDCWD: c_int = -100;
const NO_PATH: *const c_char = std::ptr::null();

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dirfd(directory: *mut c_void) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(status: c_int) -> !;
}

fn step(call: &str) {
    static STEPS: AtomicU32 = AtomicU32::new(0);
    let variable = |name| std::env::var(name).unwrap_or_default();
    if std::process::id() == 1
        && ["rename", "unlink", "fsync"].contains(&call)
        && variable("CUT_CALLS").contains(call)
        && variable("CUT_AT").parse() == Ok(STEPS.fetch_add(1, Ordering::SeqCst))
    {
        // PID 1 cannot kill itself. This too runs no clean-up, and ends the whole namespace.
        _exit(137);
    }
}

/// Blocks while the hang is on, if the call is about a file under its directory. The file is named as for `openat`, or
/// by the descriptor alone.
///
/// # Safety
/// `path` is null, or a C string.
unsafe fn hang(call: &str, descriptor: c_int, path: *const c_char) {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    // The calls that are made here come back to this library.
    if std::process::id() != 1 || IS_INSIDE.replace(true) {
        return;
    }
    // SAFETY: the caller vouches for `path`, and each thread has its own errno.
    unsafe {
        let errno = *__errno_location();
        let path = if path.is_null() { c"" } else { CStr::from_ptr(path) };
        wait_if_hung(call, descriptor, Path::new(OsStr::from_bytes(path.to_bytes())));
        *__errno_location() = errno;
    }
    IS_INSIDE.set(false);
}

fn wait_if_hung(call: &str, descriptor: c_int, path: &Path) -> Option<()> {
    let prefix = std::env::var_os("HANG_UNDER")?;
    if std::env::var("HANG_CALLS").is_ok_and(|calls| calls.split(' ').all(|named| named != call)) {
        return None;
    }
    let base = if descriptor == AT_FDCWD { "/proc/self/cwd".into() } else { format!("/proc/self/fd/{descriptor}") };
    let path: PathBuf = if path.is_absolute() { path.to_owned() } else { fs::read_link(base).ok()?.join(path) };
    if !path.as_os_str().as_bytes().starts_with(prefix.as_bytes()) {
        return None;
    }
    let mut lock = File::options().append(true).open(std::env::var_os("HANG_LOCK")?).ok()?;
    if lock.try_lock_shared().is_err() {
        let thread = if fs::read_link("/proc/thread-self").ok()?.ends_with("1") { "main" } else { "other" };
        lock.write_all(format!("{thread} {call} {}\n", path.display()).as_bytes()).ok()?;
        while lock.lock_shared().is_err() {}
    }
    // A child that is being started may have a copy of the descriptor, so closing it is not enough.
    lock.unlock().ok()
}

macro_rules! wrap {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty, on $(($descriptor:expr, $path:expr))+;)+) => {$(
        /// # Safety
        /// As for the C library's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            let call = stringify!($name);
            step(call);
            // SAFETY: the paths are the caller's C strings. The next definition is the C library's, which has this
            // signature, or takes the last argument as a variadic one, which Linux passes alike.
            let status = unsafe {
                let real = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                $(hang(call, $descriptor, $path);)+
                std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind),*) -> $result>(real)($($argument),*)
            };
            step(call);
            status
        }
    )+};
}

type Name = *const c_char;
type Data = *mut c_void;

wrap! {
    access(path: Name, mode: c_int) -> c_int, on (AT_FDCWD, path);
    chmod(path: Name, mode: c_uint) -> c_int, on (AT_FDCWD, path);
    lchown(path: Name, user: c_uint, group: c_uint) -> c_int, on (AT_FDCWD, path);
    lstat64(path: Name, found: Data) -> c_int, on (AT_FDCWD, path);
    mkdir(path: Name, mode: c_uint) -> c_int, on (AT_FDCWD, path);
    open(path: Name, flags: c_int, mode: c_uint) -> c_int, on (AT_FDCWD, path);
    open64(path: Name, flags: c_int, mode: c_uint) -> c_int, on (AT_FDCWD, path);
    opendir(path: Name) -> Data, on (AT_FDCWD, path);
    readlink(path: Name, target: Data, length: usize) -> isize, on (AT_FDCWD, path);
    realpath(path: Name, resolved: Data) -> Data, on (AT_FDCWD, path);
    rename(from: Name, to: Name) -> c_int, on (AT_FDCWD, from) (AT_FDCWD, to);
    rmdir(path: Name) -> c_int, on (AT_FDCWD, path);
    stat64(path: Name, found: Data) -> c_int, on (AT_FDCWD, path);
    statvfs(path: Name, found: Data) -> c_int, on (AT_FDCWD, path);
    symlink(target: Name, path: Name) -> c_int, on (AT_FDCWD, path);
    unlink(path: Name) -> c_int, on (AT_FDCWD, path);

    linkat(from_base: c_int, from: Name, base: c_int, to: Name, flags: c_int) -> c_int, on (from_base, from) (base, to);
    openat64(base: c_int, path: Name, flags: c_int, mode: c_uint) -> c_int, on (base, path);
    statx(base: c_int, path: Name, flags: c_int, mask: c_uint, found: Data) -> c_int, on (base, path);
    unlinkat(base: c_int, path: Name, flags: c_int) -> c_int, on (base, path);

    copy_file_range(from: c_int, from_at: Data, to: c_int, to_at: Data, length: usize, flags: c_uint) -> isize,
        on (from, NO_PATH) (to, NO_PATH);
    fchmod(file: c_int, mode: c_uint) -> c_int, on (file, NO_PATH);
    fdatasync(file: c_int) -> c_int, on (file, NO_PATH);
    flock(file: c_int, operation: c_int) -> c_int, on (file, NO_PATH);
    fstat64(file: c_int, found: Data) -> c_int, on (file, NO_PATH);
    fstatvfs(file: c_int, found: Data) -> c_int, on (file, NO_PATH);
    fsync(file: c_int) -> c_int, on (file, NO_PATH);
    ftruncate64(file: c_int, length: i64) -> c_int, on (file, NO_PATH);
    pread64(file: c_int, bytes: Data, length: usize, at: i64) -> isize, on (file, NO_PATH);
    pwrite64(file: c_int, bytes: Data, length: usize, at: i64) -> isize, on (file, NO_PATH);
    read(file: c_int, bytes: Data, length: usize) -> isize, on (file, NO_PATH);
    readdir64(directory: Data) -> Data, on (dirfd(directory), NO_PATH);
    sendfile64(to: c_int, from: c_int, at: Data, length: usize) -> isize, on (from, NO_PATH) (to, NO_PATH);
    write(file: c_int, bytes: Data, length: usize) -> isize, on (file, NO_PATH);
}
