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

/// Runs a few small file operations on another thread, where a disk that hangs holds up only their caller.
pub async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// glibc keeps freed pages in the middle of its heap until it is asked.
pub(super) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and returns only pages that hold no allocation.
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
