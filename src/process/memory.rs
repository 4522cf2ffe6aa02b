//! Gives back the memory that a start or a snapshot needed, and idling does not.

use std::ops::Range;
use std::sync::OnceLock;

use nix::libc;

/// A fault maps the pages around it too: 64 KiB, or on newer kernels up to 2 MiB, which brings back
/// all of the program. It stops at the end of a mapping, so each is cut into pieces of this many pages.
const PIECE_PAGES: usize = 4;

/// As they were before they were cut. No library is ever unloaded.
static MAPPINGS: OnceLock<Vec<Range<usize>>> = OnceLock::new();

/// Unmaps the program's code and constants, which are most of what is resident. What is still in use
/// comes back from the page cache.
pub fn shed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free heap pages to the kernel.
    unsafe {
        libc::malloc_trim(0)
    };
    let Ok(Some(page)) = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE) else { return };
    let piece = PIECE_PAGES * page as usize;
    for mapping in
        MAPPINGS.get_or_init(|| unchanged_files(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default()))
    {
        // Neighbours with different advice stay apart.
        for start in (mapping.start.next_multiple_of(2 * piece)..mapping.end).step_by(2 * piece) {
            // SAFETY: this advice changes no content.
            unsafe { libc::madvise(start as *mut libc::c_void, piece.min(mapping.end - start), libc::MADV_RANDOM) };
        }
        // SAFETY: these pages are read-only and none was ever written, so the kernel reads the same
        // bytes from the file when they are next touched.
        unsafe { libc::madvise(mapping.start as *mut libc::c_void, mapping.len(), libc::MADV_DONTNEED) };
    }
}

/// Relocated constants are read-only too, but have pages of their own, which show as anonymous.
fn unchanged_files(smaps: &str) -> Vec<Range<usize>> {
    let (mut found, mut current) = (Vec::new(), None);
    for line in smaps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [range, "r-xp" | "r--p", _, _, _, path, ..] if path.starts_with('/') => {
                let address = |text| usize::from_str_radix(text, 16).ok();
                current = range.split_once('-').and_then(|(start, end)| Some(address(start)?..address(end)?));
            }
            ["Anonymous:", size, _] => found.extend(current.take().filter(|_| size == "0")),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_read_only_files_with_no_page_of_their_own_are_dropped() {
        let smaps = "\
            1000-2000 r--p 0 fe:00 7 /bin/init\nAnonymous: 0 kB\n\
            2000-5000 r-xp 0 fe:00 7 /bin/init (deleted)\nRss: 8 kB\nAnonymous: 0 kB\n\
            5000-6000 r--p 0 fe:00 7 /bin/init\nAnonymous: 4 kB\n\
            6000-7000 rw-p 0 fe:00 7 /bin/init\nAnonymous: 0 kB\n\
            7000-8000 r-xp 0 00:00 0 [vdso]\nAnonymous: 0 kB\n";
        assert_eq!(super::unchanged_files(smaps), [0x1000..0x2000, 0x2000..0x5000]);
    }
}
