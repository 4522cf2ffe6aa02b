//! Keeps a static build from loading the modules that `nsswitch.conf` names, such as systemd's.
//! They need a dynamic program, and crash any other.

use std::ffi::{CStr, c_char, c_int};

use nix::libc;

use crate::util::small_file::read_text;

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Call it before any lookup and any thread. What is left is what etcd's own releases can use.
pub fn keep_to_built_in() {
    // SAFETY: it only reads the auxiliary vector.
    let has_dynamic_loader = unsafe { libc::getauxval(libc::AT_BASE) } != 0;
    if has_dynamic_loader {
        return;
    }
    configure(c"passwd", c"files");
    configure(c"group", c"files");
    if hosts_need_a_module(&read_text("/etc/nsswitch.conf".as_ref()).unwrap_or_default()) {
        configure(c"hosts", c"files dns");
    }
}

fn configure(database: &CStr, services: &CStr) {
    // SAFETY: both end in NUL, glibc copies what it keeps, and no lookup runs meanwhile.
    unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
}

/// If they need none, the host's order stands, and so does its choice to leave DNS out.
fn hosts_need_a_module(nsswitch: &str) -> bool {
    let lines = nsswitch.lines().filter_map(|line| line.split('#').next()?.trim_start().strip_prefix("hosts"));
    // Every second piece is an action, such as `[NOTFOUND=return]`.
    let mut services =
        lines.flat_map(|line| line.split(['[', ']']).step_by(2)).flat_map(|text| text.split([':', ' ', '\t']));
    services.any(|service| !["", "files", "dns"].contains(&service))
}

#[cfg(test)]
mod tests {
    use super::hosts_need_a_module;

    #[test]
    fn only_a_service_other_than_files_and_dns_needs_a_module() {
        for text in ["", "passwd: systemd\nhosts:\tfiles", "#hosts: mdns\nhosts: dns [ !UNAVAIL=return ] files # mdns"]
        {
            assert!(!hosts_need_a_module(text), "{text}");
        }
        for text in [
            " hosts:resolve",
            "hosts: files mdns4_minimal [NOTFOUND=return] dns",
            "hosts : dns [UNAVAIL=continue] myhostname",
        ] {
            assert!(hosts_need_a_module(text), "{text}");
        }
    }
}
