//! Gives back the memory that a start or a snapshot needed, and idling does not.

use nix::libc;

/// Unmaps the program's code, which is most of what is resident. What is still in use comes back
/// from the page cache.
pub fn shed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free heap pages to the kernel.
    unsafe {
        libc::malloc_trim(0)
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for (start, end) in maps.lines().filter_map(code_from_a_file) {
        // SAFETY: these pages are private, read-only and never written, so the kernel reads the
        // same bytes from the file when they are next touched.
        unsafe { libc::madvise(start as *mut libc::c_void, end - start, libc::MADV_DONTNEED) };
    }
}

fn code_from_a_file(line: &str) -> Option<(usize, usize)> {
    let (start, end) = line.split_once(" r-xp ").filter(|(_, rest)| rest.contains(" /"))?.0.split_once('-')?;
    Some((usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?))
}
