//! Work that would hold up the one thread that serves signals and peers.

use anyhow::Result;

/// Runs `work` on another thread. Such work reads whole files, so its buffers go back to the kernel afterwards.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(|| {
        let result = work();
        release_free_memory();
        result
    })
    .await?
}

/// glibc keeps freed pages in the middle of its heap until it is asked.
fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and returns only pages that hold no allocation.
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
