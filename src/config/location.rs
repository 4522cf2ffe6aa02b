//! Where snapshots are: a path, or `s3://bucket/key`.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Path(PathBuf),
    /// The key has no slash at either end.
    S3 {
        bucket: String,
        key: String,
    },
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(Self::Path(text.into())) };
        if scheme.eq_ignore_ascii_case("file") && rest.starts_with('/') {
            return Ok(Self::Path(rest.into()));
        }
        let mut parts = rest.split('/').filter(|part| !part.is_empty());
        let is_bucket = |name: &&str| name.chars().all(|one| one.is_ascii_alphanumeric() || ".-_".contains(one));
        let bucket = parts.next().filter(is_bucket).filter(|_| scheme.eq_ignore_ascii_case("s3"));
        let key: Vec<_> = parts.collect();
        match bucket.filter(|_| !key.iter().any(|part| matches!(*part, "." | "..") || part.contains(char::is_control)))
        {
            Some(bucket) => Ok(Self::S3 { bucket: bucket.to_owned(), key: key.join("/") }),
            None => Err("give a path or s3://bucket/prefix; a server's address goes in AWS_ENDPOINT_URL".to_owned()),
        }
    }

    pub fn is_s3(&self) -> bool {
        matches!(self, Self::S3 { .. })
    }

    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.join(name)),
            Self::S3 { bucket, key } => {
                Self::S3 { bucket: bucket.clone(), key: format!("{key}/{name}").trim_matches('/').to_owned() }
            }
        }
    }

    /// The directory, and the name in it.
    pub fn split(&self) -> (Self, String) {
        match self {
            Self::Path(path) => {
                let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                (Self::Path(parent.map_or(".".into(), Into::into)), name)
            }
            Self::S3 { bucket, key } => {
                let (prefix, name) = key.rsplit_once('/').unwrap_or(("", key));
                (Self::S3 { bucket: bucket.clone(), key: prefix.to_owned() }, name.to_owned())
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}
