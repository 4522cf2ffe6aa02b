//! All that one round of decisions needs of the volume, read in one trip off the main thread.

use std::path::PathBuf;

use anyhow::Result;

use crate::protocol::reset::ResetRequest;
use crate::protocol::{Contents, Journal};
use crate::recovery::{Holdings, SourceFinder};
use crate::volume::Volume;

pub struct VolumeReading {
    pub contents: Contents,
    pub reset: Result<Option<ResetRequest>>,
    pub has_pause_file: bool,
    pub bytes_missing: u64,
    pub is_full: bool,
    pub for_report: ForReport,
}

/// The part that this member's report is made from, which may be done again within the round.
#[derive(Default)]
pub struct ForReport {
    pub journal: Journal,
    /// Set when no data is in use.
    pub holdings: Option<Holdings>,
    pub newest_copy: Option<PathBuf>,
}

impl VolumeReading {
    pub fn of(volume: &Volume, is_in_use: bool) -> Result<Self> {
        let contents = if is_in_use { Contents::InUse } else { volume.contents()? };
        let mut for_report = ForReport { journal: volume.journal().unwrap_or_default(), ..ForReport::default() };
        if contents.lacks_wal() {
            for_report.holdings = Some(SourceFinder::holdings(volume, &contents)?);
            for_report.newest_copy = volume.set_aside_copies()?.pop().map(|copy| copy.path);
        }
        Ok(Self {
            contents,
            reset: volume.reset_request(),
            has_pause_file: volume.has_pause_file(),
            bytes_missing: volume.bytes_missing_for_rejoin(for_report.journal.joining),
            is_full: volume.is_full(),
            for_report,
        })
    }
}
