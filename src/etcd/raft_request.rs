//! The few kinds of request that the init writes into a raft log.

use prost::Message;
use serde::{Deserialize, Serialize};

use super::v2::V2Request;

const MEMBERS_PATH: &str = "/0/members/";
const ATTRIBUTES_SUFFIX: &str = "/attributes";
const VERSION_PATH: &str = "/0/version";

#[derive(Message)]
pub(super) struct RaftRequest {
    #[prost(message, optional, tag = "2")]
    v2: Option<V2Request>,
    #[prost(message, optional, tag = "4")]
    put: Option<PutRequest>,
    #[prost(message, optional, tag = "100")]
    header: Option<RequestHeader>,
    #[prost(message, optional, tag = "1300")]
    set_cluster_version: Option<SetVersionRequest>,
    #[prost(message, optional, tag = "1301")]
    set_attributes: Option<SetAttributesRequest>,
}

#[derive(Message)]
struct RequestHeader {
    #[prost(string, tag = "2")]
    user: String,
    #[prost(uint64, tag = "3")]
    auth_revision: u64,
}

#[derive(Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct SetVersionRequest {
    #[prost(string, tag = "1")]
    version: String,
}

#[derive(Message)]
struct SetAttributesRequest {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(message, optional, tag = "2")]
    attributes: Option<Attributes>,
}

#[derive(Message, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Attributes {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "2")]
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
}

impl RaftRequest {
    /// With authentication on, etcd refuses an entry whose sender logged in before the last change of users.
    fn as_root() -> Self {
        Self { header: Some(RequestHeader { user: "root".to_owned(), auth_revision: u64::MAX }), ..Self::default() }
    }

    pub fn put(key: &str, value: String) -> Self {
        Self { put: Some(PutRequest { key: key.to_owned(), value }), ..Self::as_root() }
    }

    pub fn set_attributes(member_id: u64, attributes: Attributes) -> Self {
        Self {
            set_attributes: Some(SetAttributesRequest { member_id, attributes: Some(attributes) }),
            ..Self::as_root()
        }
    }

    pub fn set_attributes_through_v2(member_id: u64, attributes: &Attributes) -> Self {
        let path = format!("{MEMBERS_PATH}{member_id:x}{ATTRIBUTES_SUFFIX}");
        let value = serde_json::json!(attributes).to_string();
        Self { v2: Some(V2Request { method: "PUT".to_owned(), path, value }), ..Self::as_root() }
    }

    /// The request that has the same effect in the v3 API. A client's has none there.
    pub fn in_place_of(request: V2Request) -> Option<Self> {
        let V2Request { path, value, .. } = Some(request).filter(V2Request::is_etcds_own)?;
        if path == VERSION_PATH {
            return Some(Self { set_cluster_version: Some(SetVersionRequest { version: value }), ..Self::as_root() });
        }
        let id = u64::from_str_radix(path.strip_prefix(MEMBERS_PATH)?.strip_suffix(ATTRIBUTES_SUFFIX)?, 16).ok()?;
        Some(Self::set_attributes(id, serde_json::from_str(&value).ok()?))
    }
}
