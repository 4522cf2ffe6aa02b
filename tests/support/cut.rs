//! A preloaded library that ends the init as SIGKILL would, at an exact step. `CUT_CALLS` names the
//! calls that count, and `CUT_AT` the step: each call is two, its start and its end.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn _exit(status: c_int) -> !;
}

fn step(call: &CStr) {
    static STEPS: AtomicU32 = AtomicU32::new(0);
    let variable = |name| std::env::var(name).unwrap_or_default();
    if std::process::id() == 1
        && variable("CUT_CALLS").contains(call.to_str().unwrap())
        && variable("CUT_AT").parse() == Ok(STEPS.fetch_add(1, Ordering::SeqCst))
    {
        // PID 1 cannot kill itself. This too runs no clean-up, and ends the whole namespace.
        _exit(137);
    }
}

macro_rules! count {
    ($symbol:literal, $name:ident($($argument:ident: $kind:ty),*)) => {
        /// # Safety
        /// As for the C library's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $kind),*) -> c_int {
            step($symbol);
            // SAFETY: the next definition is the C library's, which has this signature.
            let status = unsafe {
                let real = std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind),*) -> c_int>(dlsym(RTLD_NEXT, $symbol.as_ptr()));
                real($($argument),*)
            };
            step($symbol);
            status
        }
    };
}

count!(c"rename", rename(from: *const c_char, to: *const c_char));
count!(c"unlink", unlink(path: *const c_char));
count!(c"fsync", fsync(file: c_int));
