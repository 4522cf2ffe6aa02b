//! Keeps resident only what is in use. Most of that is the program's own code and constants.

use std::ops::Range;
use std::sync::{Once, OnceLock};

use nix::libc;

/// Bounds the kernel's bookkeeping. A release build has fewer pages.
const PIECES_PER_MAPPING: usize = 3000;
/// Smaller pieces mean more faults, and each would delay etcd's start.
const PIECE_IN_HASTE: usize = 24 << 10;

/// For the way to etcd's start.
pub fn shed_in_haste() {
    unmap_code();
    cut_mappings(PIECE_IN_HASTE);
}

/// For when nothing waits on the init: the first call takes milliseconds.
pub fn shed() {
    static CUT: Once = Once::new();
    CUT.call_once(|| cut_mappings(1));
    #[cfg(target_env = "gnu")]
    // SAFETY: it only returns free heap pages to the kernel.
    unsafe {
        libc::malloc_trim(0)
    };
    unmap_code();
}

/// What runs again comes back from the page cache.
fn unmap_code() {
    for mapping in mappings() {
        // SAFETY: these pages are read-only and none was ever written, so the kernel reads the same
        // bytes from the file when they are next touched.
        unsafe { libc::madvise(mapping.start as *mut libc::c_void, mapping.len(), libc::MADV_DONTNEED) };
    }
}

/// A fault maps 64 KiB or more around its page, which soon brings in all of the program. It stops
/// at the end of a mapping, and neighbours with different advice stay apart.
fn cut_mappings(least_bytes: usize) {
    let Ok(Some(page)) = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE) else { return };
    for mapping in mappings() {
        let piece = mapping.len().div_ceil(PIECES_PER_MAPPING).max(least_bytes).next_multiple_of(page as usize);
        // SAFETY: neither advice changes any content. A core dump leaves such pages out anyway.
        let advise = |start, length, advice| unsafe { libc::madvise(start as *mut libc::c_void, length, advice) };
        advise(mapping.start, mapping.len(), libc::MADV_DODUMP);
        for start in mapping.clone().step_by(piece).skip(1).step_by(2) {
            advise(start, piece.min(mapping.end - start), libc::MADV_DONTDUMP);
        }
    }
}

/// As they were before they were cut. No library is ever unloaded.
fn mappings() -> &'static [Range<usize>] {
    static MAPPINGS: OnceLock<Vec<Range<usize>>> = OnceLock::new();
    MAPPINGS.get_or_init(|| unchanged_files(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default()))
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
