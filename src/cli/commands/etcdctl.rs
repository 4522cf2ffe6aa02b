//! `etcdctl`, with what the user did not give filled in from this member's settings.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use crate::config::{Settings, Side};
use crate::etcd::{Binary, Connector};
use crate::net::tls;
use crate::protocol::url::Url;

/// Values go by environment, since arguments are public.
pub fn etcdctl(settings: Settings, arguments: &[OsString]) -> Command {
    let tool = Binary::find(&settings.init).ok().and_then(|etcd| etcd.tool("etcdctl"));
    let mut command = Command::new(tool.unwrap_or("etcdctl".into()));
    command.args(arguments);
    let settings = Arc::new(settings);
    let mut defaults = Defaults { command, arguments };
    let local_url = Connector::new(settings.clone()).local_client_url();
    if let Some(url) = endpoint(&settings, local_url.as_ref()) {
        defaults.fill("endpoints", &["discovery-srv"], &url.to_string());
    }
    // A Job has certificates and no listener.
    let names_tls_endpoint = arguments.iter().any(|word| word.to_string_lossy().starts_with("--endpoints=https://"));
    if local_url.is_some_and(|url| url.is_tls()) || (names_tls_endpoint && settings.options.get("cert-file").is_some())
    {
        defaults.fill_tls(&settings);
    }
    if let Some(password) = &settings.init.root_password {
        defaults.fill("user", &["password"], &format!("root:{}", password.get().expose()));
    }
    defaults.command
}

fn endpoint(settings: &Settings, local_url: Option<&Url>) -> Option<Url> {
    if local_url.is_some_and(|url| !url.is_tls() || !tls::verifies(settings, Side::Client)) {
        return local_url.cloned();
    }
    // A certificate names the advertised host, and often no local address.
    let advertised = settings.options.urls("advertise-client-urls").into_iter().find(Url::is_tls);
    advertised.or(local_url.cloned())
}

struct Defaults<'a> {
    command: Command,
    /// What the user gave to etcdctl.
    arguments: &'a [OsString],
}

impl Defaults<'_> {
    fn fill_tls(&mut self, settings: &Settings) {
        match settings.options.text("trusted-ca-file") {
            Some(authority) if tls::verifies(settings, Side::Client) => self.fill("cacert", &[], authority),
            _ => {
                // With no TLS file, etcdctl ignores the second flag unless it has the first.
                self.fill("insecure-transport", &["cacert"], "false");
                self.fill("insecure-skip-tls-verify", &["cacert"], "true");
            }
        }
        if let Ok(Some(pair)) = tls::client_identity(settings, Side::Client) {
            let [certificate, key] = pair.paths(settings);
            self.fill("cert", &["key"], certificate);
            self.fill("key", &["cert"], key);
        }
    }

    /// Sets the variable for `flag`, unless the user gave that flag or a rival: etcdctl fails when a flag repeats a
    /// variable.
    fn fill(&mut self, flag: &str, rivals: &[&str], value: &str) {
        if !self.is_given(flag) && !rivals.iter().any(|rival| self.is_given(rival)) {
            self.command.env(variable(flag), value);
        }
    }

    fn is_given(&self, flag: &str) -> bool {
        let mut flags = self.arguments.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--");
        std::env::var_os(variable(flag)).is_some()
            || flags.any(|word| word.strip_prefix("--").and_then(|word| word.split('=').next()) == Some(flag))
    }
}

fn variable(flag: &str) -> String {
    format!("ETCDCTL_{}", flag.to_ascii_uppercase().replace('-', "_"))
}
