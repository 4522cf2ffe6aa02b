//! `etcdctl`, with what the user did not give filled in from this member's settings.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use crate::config::{Settings, Side};
use crate::etcd::{Binary, Connector};
use crate::net::tls;

/// Values go by environment, since arguments are public.
pub fn etcdctl(settings: Settings, arguments: &[OsString]) -> Command {
    let tool = Binary::find(&settings.init).ok().and_then(|etcd| etcd.tool("etcdctl"));
    let mut command = Command::new(tool.unwrap_or("etcdctl".into()));
    command.args(arguments);
    let variable = |flag: &str| format!("ETCDCTL_{}", flag.to_ascii_uppercase().replace('-', "_"));
    // etcdctl fails when a flag repeats a variable.
    let is_given = |flag: &str| {
        let mut flags = arguments.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--");
        std::env::var_os(variable(flag)).is_some()
            || flags.any(|word| word.strip_prefix("--").and_then(|word| word.split('=').next()) == Some(flag))
    };
    let mut fill = |flag: &str, rivals: &[&str], value: &str| {
        if !is_given(flag) && !rivals.iter().any(|rival| is_given(rival)) {
            command.env(variable(flag), value);
        }
    };

    let settings = Arc::new(settings);
    let own = Connector::new(settings.clone()).local_client_url();
    if let Some(own) = own.as_ref().filter(|own| !own.is_tls() || !tls::verifies(&settings, Side::Client)) {
        fill("endpoints", &["discovery-srv"], &own.to_string());
    } else {
        // A certificate names the advertised host, and often no local address.
        let advertised = settings.options.urls("advertise-client-urls").into_iter().find(|url| url.is_tls());
        advertised.or(own.clone()).inspect(|url| fill("endpoints", &["discovery-srv"], &url.to_string()));
    }
    if own.is_some_and(|own| own.is_tls()) {
        match settings.options.text("trusted-ca-file").filter(|_| tls::verifies(&settings, Side::Client)) {
            Some(authority) => fill("cacert", &[], authority),
            None => {
                // With no TLS file, etcdctl ignores the second flag unless it has the first.
                fill("insecure-transport", &["cacert"], "false");
                fill("insecure-skip-tls-verify", &["cacert"], "true");
            }
        }
        if let Ok(Some(pair)) = tls::client_identity(&settings, Side::Client) {
            let [certificate, key] = pair.paths(&settings);
            fill("cert", &["key"], certificate);
            fill("key", &["cert"], key);
        }
    }
    if let Some(password) = &settings.init.root_password {
        fill("user", &["password"], &format!("root:{}", password.expose()));
    }
    command
}
