//! What must hold between settings before a member may start.

use std::fs::File;

use super::proxy::ProxiedPeer;
use super::report::{Report, Subject};
use super::value::Kind;
use super::{Settings, Side, variables};
use crate::protocol::url::Url;

const MAX_ELECTION_MILLIS: u64 = 50_000;

pub fn member(settings: &Settings, report: &mut Report) {
    timers(settings, report);
    files(settings, report);
    tls(settings, Side::Client, report);
    tls(settings, Side::Peer, report);
    peers(settings, report);
    http_address(settings, report);
    let options = &settings.options;
    if settings.name.contains(['=', ',']) {
        report.error(options.subject("name"), "etcd's member list cannot hold a name with '=' or ','; choose another");
    }
    if options.text("auto-compaction-mode") == Some("revision")
        && options.text("auto-compaction-retention").is_some_and(|retention| retention.parse::<u64>().is_err())
    {
        report.warn(options.subject("auto-compaction-retention"), "the mode is revision, so this should be a count");
    }
    if let Some(method) = settings.etcd_discovery_option() {
        let lost = "etcd finds its peers itself, so the init cannot guard a first start or replace a wiped member";
        report.warn(options.origin(method), lost);
    }
}

/// Refuses a store that anyone could write to, unless the user said so.
pub fn authentication(settings: &Settings, report: &mut Report) {
    let explained = report.blames(variables::ALLOW_NONE_AUTHENTICATION.name())
        || report.blames(variables::ETCD_ROOT_PASSWORD.name());
    if settings.is_open() && !settings.init.allow_no_authentication && !explained {
        report.error(
            variables::ETCD_ROOT_PASSWORD,
            "not set; set it, or require client certificates with ETCD_CLIENT_CERT_AUTH, \
             or set ALLOW_NONE_AUTHENTICATION=yes to run with no authentication",
        );
    }
}

fn http_address(settings: &Settings, report: &mut Report) {
    let Some(address) = &settings.init.upkeep.http else { return };
    let is_everywhere = |url: &Url| url.ip().is_some_and(|ip| ip.is_unspecified());
    let clashes = |url: &Url| {
        url.port == address.port && (url.host == address.host || is_everywhere(url) || is_everywhere(address))
    };
    let listeners = ["listen-client-urls", "listen-client-http-urls", "listen-peer-urls", "listen-metrics-urls"];
    if let Some(option) = listeners.into_iter().find(|option| settings.options.urls(option).iter().any(clashes)) {
        let problem = format!("{} has that port; choose another", settings.options.origin(option));
        report.error(Subject::with_text(variables::ETCD_INIT_HTTP_ADDRESS, &address.authority()), problem);
    }
}

fn timers(settings: &Settings, report: &mut Report) {
    let options = &settings.options;
    let heartbeat = options.number("heartbeat-interval").unwrap_or(100);
    let election = options.number("election-timeout").unwrap_or(1000);
    if heartbeat == 0 {
        report.error(options.subject("heartbeat-interval"), "use at least 1 ms");
    } else if election > MAX_ELECTION_MILLIS {
        report.error(options.subject("election-timeout"), format!("use at most {MAX_ELECTION_MILLIS} ms"));
    } else if election / 5 < heartbeat
        && !report.blames("ETCD_ELECTION_TIMEOUT")
        && !report.blames("ETCD_HEARTBEAT_INTERVAL")
    {
        report.error(
            options.subject("election-timeout"),
            format!(
                "{election} ms is under five times {} ({heartbeat} ms); use at least {} ms",
                options.origin("heartbeat-interval"),
                heartbeat.saturating_mul(5)
            ),
        );
    }
}

pub fn files(settings: &Settings, report: &mut Report) {
    for entry in settings.options.entries().filter(|entry| entry.opt.kind == Kind::File) {
        if let Err(error) = File::open(entry.value.as_str().unwrap_or_default()) {
            let uid = nix::unistd::geteuid();
            report.error(entry.subject(), format!("cannot read the file: {error}; mount it readable for UID {uid}"));
        }
    }
}

fn tls(settings: &Settings, side: Side, report: &mut Report) {
    let options = &settings.options;
    let is_set = |name: &str| options.get(&side.option(name)).is_some();
    for (first, second) in [("cert-file", "key-file"), ("client-cert-file", "client-key-file")] {
        if is_set(first) != is_set(second) {
            let (set, missing) = if is_set(first) { (first, second) } else { (second, first) };
            let missing = options.origin(&side.option(missing));
            report.error(options.subject(&side.option(set)), format!("needs {missing} too; set both or neither"));
        }
    }
    let listen = side.listen_option();
    let has_certificate = is_set("cert-file") || is_set("key-file") || options.is_on(&side.option("auto-tls"));
    if options.urls(listen).iter().any(Url::is_tls) && !has_certificate {
        let [certificate, key, auto] =
            ["cert-file", "key-file", "auto-tls"].map(|name| options.origin(&side.option(name)));
        report.error(
            options.subject(listen),
            format!("uses TLS with no certificate; set {certificate} and {key}, or {auto}=true"),
        );
    }
}

fn peers(settings: &Settings, report: &mut Report) {
    let options = &settings.options;
    if let Some(ProxiedPeer { variable, host }) = &settings.proxied_peer {
        let fix = "add the members to NO_PROXY or, for S3 alone, use ETCD_INIT_S3_PROXY";
        report.warn(variable, format!("etcd would reach its peer {host} through this proxy; {fix}"));
    }
    if settings.others().next().is_none() {
        return;
    }
    let listeners = options.urls("listen-peer-urls");
    if listeners.iter().all(Url::is_socket) {
        report.error(options.subject("listen-peer-urls"), "members find each other over TCP; use http or https");
    } else if listeners.iter().all(Url::is_loopback) && !settings.peer_urls.iter().any(Url::is_loopback) {
        report.warn(options.subject("listen-peer-urls"), "other machines cannot reach a loopback address; use 0.0.0.0");
    }
}
