//! The looks at a store, or at a start-up snapshot. Each is a job in the background, so that a store which is slow or
//! hangs never holds up a round of the start loop.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use tracing::warn;

use super::{Finding, RETRY_INTERVAL, Thoroughness};
use crate::backup::{self, Catalog, Chooser, Moment, Problem};
use crate::config::Location;
use crate::context::Context;
use crate::protocol::ownership::Standing;
use crate::protocol::retention::ClusterHints;
use crate::protocol::{History, SourceStatus};
use crate::util::watched::{Job, Pulse};

/// The longest that a round waits for a look.
const ROUND_PATIENCE: Duration = Duration::from_secs(1);
/// Nobody looks while a cluster runs, and that cluster may save. So a gap this long outdates what was found.
const MAX_GAP: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Query {
    /// Unless it `may_adopt`, it looks only for this very cluster, and not for one that has moved to new machines.
    Freshest {
        store: Location,
        hints: ClusterHints,
        may_adopt: bool,
    },
    Named(Location),
}

/// The ids that a snapshot was chosen by. `None` fits no query.
type Key = Option<(Vec<u64>, bool)>;

#[derive(Default)]
pub struct Place {
    /// `None` while it is pending.
    pub finding: Option<Finding>,
    /// Where the store has the marker or the timeline of an earlier cluster.
    pub marker_location: Option<String>,
    /// Of the look that runs, or else of the last one.
    key: Key,
    look: Option<Look>,
    rests_until: Option<Instant>,
    polled_at: Option<Instant>,
    /// A catalog remembers what it has read, from one look to the next.
    catalog: Option<(Catalog, Arc<Pulse>)>,
    warnings_logged: HashSet<String>,
}

struct Look {
    job: Job<(Catalog, Result<Found>)>,
    pulse: Arc<Pulse>,
    began: Instant,
    /// Set once it reads a snapshot through.
    reading_since: Arc<OnceLock<Instant>>,
    /// It only repeats a look that failed, so no round waits for it.
    is_retry: bool,
}

#[derive(Default)]
struct Found {
    finding: Finding,
    marker_location: Option<String>,
    skipped: Vec<String>,
}

impl Place {
    /// Brings the finding up to date, as far as that can be done in a moment. A dry run has no next round, so it waits
    /// until the look ends or stalls.
    pub async fn examine(&mut self, context: &Context, query: &Query, thoroughness: Thoroughness) {
        let deadline = Instant::now() + ROUND_PATIENCE;
        self.begin(context, query);
        while let Some(look) = &self.look {
            let waits = look.job.stall().is_none()
                && (thoroughness == Thoroughness::DryRun || (!look.is_retry && Instant::now() < deadline));
            self.poll(query, waits).await;
            if self.key != query.key() {
                self.begin(context, query);
            }
            if !waits {
                return;
            }
        }
    }

    /// Runs one look beside other work, and never ends.
    pub async fn look_ahead(&mut self, context: &Context, query: &Query) -> ! {
        self.begin(context, query);
        while self.look.is_some() {
            self.poll(query, true).await;
        }
        std::future::pending().await
    }

    /// Notes that there is nothing of use here, without a look.
    pub fn pass_over(&mut self) {
        *self = Self { finding: Some(Finding::default()), ..Self::default() };
    }

    /// Starts a look, unless one runs or the last is recent.
    fn begin(&mut self, context: &Context, query: &Query) {
        if self.polled_at.replace(Instant::now()).is_some_and(|at| at.elapsed() > MAX_GAP) {
            self.key = None;
        }
        let is_repeat = self.key == query.key();
        // A store that cannot be read is so for any query.
        if !is_repeat && !self.is_unknown() {
            self.finding = None;
        }
        if self.look.is_some() || (is_repeat && self.rests_until.is_some_and(|until| Instant::now() < until)) {
            return;
        }
        self.key = query.key();
        let (kept, pulse) = self.catalog.take().map_or_else(Default::default, |(kept, pulse)| (Some(kept), pulse));
        let make_catalog = context.catalog_maker(&query.store(), pulse.clone());
        let reading_since = Arc::<OnceLock<Instant>>::default();
        let (asked, reading) = (query.clone(), reading_since.clone());
        let job = backup::start_job(&query.store(), pulse.clone(), move || {
            let mut catalog = kept.map_or_else(make_catalog, Ok)?;
            catalog.progress = Some(Arc::new(move |_| _ = reading.get_or_init(Instant::now)));
            let found = asked.answer(&mut catalog);
            Ok((catalog, found))
        });
        let is_retry = is_repeat && self.is_unknown();
        match job {
            Ok(job) => self.look = Some(Look { job, pulse, began: Instant::now(), reading_since, is_retry }),
            Err(error) => self.finding = Some(query.unknown(format!("{error:#}"))),
        }
    }

    /// While a look runs the last finding stands, or a store that is merely slow would be pending in every round.
    async fn poll(&mut self, query: &Query, waits: bool) {
        let was_unknown = self.is_unknown();
        let Some(look) = &mut self.look else { return };
        let limit = backup::patience(&query.store());
        let ended = if waits {
            look.job.step(limit).await
        } else {
            look.job.step(limit).now_or_never().unwrap_or_else(|| look.job.check(limit).err().map(Err))
        };
        self.polled_at = Some(Instant::now());
        if let Some(ended) = ended {
            // S3 charges for each listing, and a slow look must leave time to act on what it found.
            let rests = query.store().is_s3() || look.began.elapsed() > ROUND_PATIENCE;
            self.rests_until = rests.then(|| Instant::now() + RETRY_INTERVAL);
            let found = ended.and_then(|(catalog, found)| {
                self.catalog = Some((catalog, look.pulse.clone()));
                found
            });
            self.look = None;
            self.note(query, found);
        } else if let Some(stall) = look.job.stall() {
            if !was_unknown {
                self.finding = Some(query.unknown(stall));
            }
        } else if look.reading_since.get().is_some_and(|since| since.elapsed() > ROUND_PATIENCE) {
            // The store answers, and has a file that may beat what was found before.
            self.finding = None;
            look.is_retry = false;
        }
    }

    fn note(&mut self, query: &Query, found: Result<Found>) {
        match found {
            Ok(_) if self.key != query.key() => self.finding = None,
            Ok(Found { finding, marker_location, skipped }) => {
                for skipped in skipped.into_iter().filter(|skipped| self.warnings_logged.insert(skipped.clone())) {
                    warn!("Skipping the snapshot {skipped}");
                }
                (self.finding, self.marker_location) = (Some(finding), marker_location);
            }
            Err(error) => self.finding = Some(query.unknown(format!("{error:#}"))),
        }
    }

    fn is_unknown(&self) -> bool {
        self.finding.as_ref().is_some_and(|finding| matches!(finding.status, SourceStatus::Unknown(_)))
    }
}

impl Query {
    fn store(&self) -> Location {
        match self {
            Self::Freshest { store, .. } => store.clone(),
            Self::Named(location) => location.split().0,
        }
    }

    fn key(&self) -> Key {
        Some(if let Self::Freshest { hints, may_adopt, .. } = self {
            (hints.ids.clone(), *may_adopt)
        } else {
            Default::default()
        })
    }

    fn unknown(&self, cause: String) -> Finding {
        Finding::without_source(SourceStatus::Unknown(match self {
            Self::Freshest { .. } => format!("the snapshot store is unknown: {cause}"),
            Self::Named(location) => format!("{location} cannot be read ({cause})"),
        }))
    }

    fn answer(&self, catalog: &mut Catalog) -> Result<Found> {
        let location = match self {
            Self::Freshest { hints, may_adopt, .. } => return find_freshest(catalog, hints.clone(), *may_adopt),
            Self::Named(location) => location,
        };
        let (store, name) = location.split();
        let finding = match catalog.open_named(&name) {
            Ok(opened) => Finding::of_snapshot(&store, opened),
            Err(Problem::Damaged(why)) => {
                Finding::without_source(SourceStatus::Invalid(format!("{location} does not verify ({why})")))
            }
            Err(problem) => self.unknown(problem.to_string()),
        };
        Ok(Found { finding, ..Found::default() })
    }
}

fn find_freshest(catalog: &mut Catalog, hints: ClusterHints, may_adopt: bool) -> Result<Found> {
    if may_adopt {
        catalog.learn_unknown()?;
    }
    let listing = catalog.listing(hints, if may_adopt { Chooser::Init } else { Chooser::Person })?;
    if !may_adopt && !listing.ownership.has_clue {
        return Ok(Found::default());
    }
    let (route, skipped) = catalog.route(&listing, Moment::End)?;
    let store = &catalog.store.location;
    let mut past = History::default();
    for history in
        listing.trace.iter().map(|(_, history)| history).chain(route.iter().map(|it| &it.base.metadata.history))
    {
        past.cover(history);
    }
    let finding = match route {
        Some(route) if listing.ownership.is_unsure => {
            let why = "its cluster was at other addresses, and may still run: its last heartbeat is recent. If that \
                       cluster is gone, this wait ends by itself within 150 s";
            Finding::of_route(route).held_back(why)
        }
        Some(route) => Finding::of_route(route),
        None if listing.own_entries().next().is_none() => Finding::default(),
        None if listing.own_entries().all(|entry| entry.standing == Standing::Abandoned) => Finding::without_source(
            SourceStatus::Invalid(format!("{store} holds only snapshots that a rollback has left")),
        ),
        None => Finding::without_source(SourceStatus::Invalid(format!("{store} holds snapshots, and none verifies"))),
    };
    Ok(Found { finding: Finding { past, ..finding }, marker_location: listing.trace.map(|(place, _)| place), skipped })
}
