//! The few gauges that say how far etcd has got. They need no login, and no quorum.

use super::EtcdError;
use crate::net::Reply;

pub(super) const ROUTE: &str = "/metrics";
/// With `--metrics=extensive`, a page has some 600 KiB.
pub(super) const MAX_BYTES: usize = 4 << 20;
/// etcd sets this after it has saved the entries. The index in its status moves before that.
pub(super) const COMMITTED: &str = "etcd_server_proposals_committed_total";
pub(super) const APPLIED: &str = "etcd_server_proposals_applied_total";
pub(super) const IS_LEADER: &str = "etcd_server_is_leader";
pub(super) const REVISION: &str = "etcd_debugging_mvcc_current_revision";

pub(super) fn gauge(page: &Reply, name: &str) -> Result<u64, EtcdError> {
    let mut lines = page.body.split(|byte| *byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b" "));
    let number = value.and_then(|value| str::from_utf8(value).ok()?.parse::<f64>().ok());
    number.map(|number| number as u64).ok_or_else(|| EtcdError::Unexpected(format!("its metrics lack {name}")))
}
