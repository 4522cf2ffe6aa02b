//! Ships the committed entries of this member's WAL to the store. It only reads etcd's files, and etcd waits for none
//! of it. `protocol::shipping` says whose turn it is.

mod marks;
mod parcel;
mod tail;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

pub use self::upkeep::look_after_log;

use self::marks::Errand;
use self::parcel::{Parcel, link_at};
use self::tail::Tail;
use super::{Restart, TaskContext};
use crate::backup::log::Writer;
use crate::backup::{KeptCatalog, Whereabouts};
use crate::context::{Context, RunningEtcd};
use crate::etcd::{EtcdError, Mark, Receipt};
use crate::protocol::segments::Segment;
use crate::protocol::shipping::Turn;
use crate::protocol::timeline::Placement;
use crate::util::blocking::on_disk;
use crate::util::log_throttle::LogThrottle;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// With no leader, etcd holds a mark for seconds. The entries then go without their checkpoint.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(150);
/// Each look at the gauge costs etcd 6 ms, and with no quorum this goes on.
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The time that the others get: the leader to begin a timeline, and any member to ship what this one lacks.
const LEADER_GRACE: Duration = Duration::from_secs(2);
const GAP_GRACE: Duration = Duration::from_secs(4);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Shipper {
    context: Rc<Context>,
    etcd: Rc<RunningEtcd>,
    member_id: u64,
    catalog: KeptCatalog,
    tail: Tail,
    /// `None` until this member has compared the store with its own log.
    position: RefCell<Option<Position>>,
    /// The index in the last receipt, which stands in for the position meanwhile.
    heard: Cell<u64>,
    turn: Cell<Turn>,
    /// This member's last mark for a checkpoint, and where the WAL has it.
    own_mark: RefCell<Option<(Mark, u64)>>,
    /// The last change that has a checkpoint after it.
    checked: Cell<u64>,
    has_looked: Notify,
}

#[derive(Clone)]
struct Position {
    timeline: String,
    shipped: u64,
    /// Of the last entry that this member shipped.
    time: i64,
    /// The cluster's index when the store was read. An earlier receipt may be of another history.
    found_at: u64,
}

/// What keeps a member from shipping for now.
enum Delay {
    /// The store has no timeline for the cluster yet.
    Timeline,
    /// The WAL lacks what follows `shipped`, and goes on at `next`.
    Gap { shipped: u64, next: u64 },
    /// Nothing that waits is known to be committed.
    Commit,
}

pub async fn ship(shared: &TaskContext) -> Option<Restart> {
    let context = &shared.context;
    context.settings.init.snapshots.window?;
    let identity = shared.once_it_may_use_the_store().await;
    let shipper = Rc::new(Shipper {
        context: context.clone(),
        etcd: shared.etcd.clone(),
        member_id: identity.member_id,
        catalog: context.kept_catalog(&context.settings.init.snapshots.store),
        tail: Tail::new(context.volume.data_dir.wal_dir()),
        position: RefCell::default(),
        heard: Cell::default(),
        turn: Cell::default(),
        own_mark: RefCell::default(),
        checked: Cell::default(),
        has_looked: Notify::new(),
    });
    shared.shipper.replace(Some(shipper.clone()));
    let (errands, to_send) = mpsc::channel(2);
    tokio::select! {
        never = shipper.keep_looking() => match never {},
        never = marks::send(&shipper, to_send) => match never {},
        never = shipper.keep_shipping(shared, &errands) => match never {},
    }
}

/// One failed call to etcd is most often a change of leader, which a healthy cluster has too.
fn is_worth_a_warning(error: &anyhow::Error, has_failed_before: bool) -> bool {
    has_failed_before || !error.is::<EtcdError>()
}

impl Shipper {
    fn shipped(&self) -> u64 {
        self.position.borrow().as_ref().map_or(self.heard.get(), |position| position.shipped)
    }

    async fn keep_looking(&self) -> Infallible {
        let mut log = LogThrottle::default();
        loop {
            if let Err(error) = self.look().await {
                self.context.status.backups.failed_shipments.update(|count| count + 1);
                log.warn(format!("Cannot read the WAL to ship it: {error:#}"));
            }
            self.has_looked.notify_one();
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn look(&self) -> Result<bool> {
        let is_at_end = self.tail.refresh(self.shipped(), |index, mark| self.hear(index, mark)).await?;
        let (log, shipped) = (self.tail.log.borrow(), self.shipped());
        let oldest = log.after(shipped).iter().find(|stretch| stretch.last_change > shipped);
        self.context.status.backups.oldest_unshipped.set(oldest.map(|stretch| stretch.written_by));
        Ok(is_at_end)
    }

    fn hear(&self, index: u64, mark: Mark) {
        let (is_own, mut turn) = (mark.member_id == self.member_id, self.turn.get());
        if !is_own {
            turn.other_marked_at = self.tail.now();
        }
        match mark.receipt.as_ref() {
            None if is_own => _ = self.own_mark.replace(Some((mark, index))),
            Some(receipt) if receipt.index < index => {
                turn.is_own = is_own;
                self.heard.set(receipt.index);
                let mut position = self.position.borrow_mut();
                match position.as_mut().filter(|position| index > position.found_at) {
                    Some(position) if position.timeline == receipt.timeline => {
                        position.shipped = position.shipped.max(receipt.index)
                    }
                    Some(_) => *position = None,
                    None => {}
                }
            }
            _ => {}
        }
        self.turn.set(turn);
    }

    /// etcd has applied `mark`. So it is committed, and all before it too.
    async fn note_checkpoint(&self, mark: &Mark, revision: u64) {
        let _seen_at_the_next_look = self.look().await;
        if let Some((_, index)) = self.own_mark.take().filter(|(found, _)| found == mark) {
            let mut log = self.tail.log.borrow_mut();
            log.prove(index);
            log.note_checkpoint(index, revision);
            self.checked.set(index);
        }
    }

    async fn keep_shipping(&self, shared: &TaskContext, errands: &mpsc::Sender<Errand>) -> Infallible {
        let (mut log, mut is_failing) = (LogThrottle::default(), false);
        // Since when the same thing has been in the way, and the index that was shipped then.
        let mut delayed = None::<(Instant, u64)>;
        loop {
            let waited = delayed.map_or(Duration::ZERO, |(since, _)| since.elapsed());
            match self.step(shared, errands, is_failing, waited).await {
                Ok(None) => {
                    if std::mem::take(&mut is_failing) {
                        info!("The log is shipped again");
                    }
                    delayed = None;
                }
                Ok(Some(Delay::Commit)) => sleep(COMMIT_INTERVAL).await,
                Ok(Some(Delay::Timeline)) => {
                    delayed.get_or_insert((Instant::now(), 0));
                    sleep(LOOK_INTERVAL.max(waited / 2)).await;
                }
                Ok(Some(Delay::Gap { shipped, next })) => {
                    let (since, _) =
                        *delayed.insert(delayed.filter(|(_, at)| *at == shipped).unwrap_or((Instant::now(), shipped)));
                    if since.elapsed() > GAP_GRACE {
                        self.skip_to(next, shared);
                    } else {
                        // Another member may ship them, and its receipt may not arrive. So the store is read again.
                        sleep(RETRY_INTERVAL).await;
                        self.position.take();
                    }
                }
                Err(error) => {
                    if is_worth_a_warning(&error, is_failing) {
                        log.warn(format!("Cannot ship the log: {error:#}"));
                    }
                    (is_failing, delayed) = (true, None);
                    self.context.status.backups.failed_shipments.update(|count| count + 1);
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }

    async fn step(
        &self,
        shared: &TaskContext,
        errands: &mpsc::Sender<Errand>,
        is_failing: bool,
        waited: Duration,
    ) -> Result<Option<Delay>> {
        if self.position.borrow().is_none() {
            let Some(position) = self.find_position(waited > LEADER_GRACE).await? else {
                return Ok(Some(Delay::Timeline));
            };
            shared.timeline.send_if_modified(|known| {
                known.replace(position.timeline.clone()).is_none_or(|it| it != position.timeline)
            });
            self.position.replace(Some(position));
        }
        self.until_due().await;
        self.prove(errands).await?;
        if is_failing {
            // A thread that a store holds keeps its part in memory, so the store must first show that it answers.
            self.catalog.run(|catalog| catalog.store.marker().map(drop)).await?;
        }
        let delay = self.ship_next().await?;
        if let Some(position) = self.position.borrow().as_ref().filter(|_| delay.is_none()) {
            let receipt = Receipt { timeline: position.timeline.clone(), index: position.shipped };
            let _the_next_one_covers_it = errands.try_send(Errand::Receipt(receipt));
        }
        Ok(delay)
    }

    /// Also returns when the position is lost.
    async fn until_due(&self) {
        while self.position.borrow().is_some() {
            let due_at = self.turn.get().due_at(&self.tail.log.borrow(), self.shipped());
            match due_at.map(|due_at| due_at.saturating_sub(self.tail.now())) {
                Some(0) => return,
                Some(left) => sleep(LOOK_INTERVAL.min(Duration::from_millis(left))).await,
                None => self.has_looked.notified().await,
            }
        }
    }

    /// etcd does not write its commit index until it has more to write. A checkpoint shows it, or else a gauge.
    async fn prove(&self, errands: &mpsc::Sender<Errand>) -> Result<()> {
        let last_change = self.tail.log.borrow().last_change();
        let (waiter, checkpoint) = oneshot::channel();
        if last_change > self.checked.get() && errands.try_send(Errand::Checkpoint(waiter)).is_ok() {
            let _goes_on_without = timeout(CHECKPOINT_PATIENCE, checkpoint).await;
        }
        if self.tail.log.borrow().commit() >= last_change {
            return Ok(());
        }
        self.prove_by_gauge(2 * CHECKPOINT_PATIENCE).await
    }

    /// The gauge is read first: the WAL then has all that it stands for.
    async fn prove_by_gauge(&self, patience: Duration) -> Result<()> {
        let commit = timeout(patience, self.etcd.commit_index()).await;
        if let (true, Ok(Ok(commit))) = (self.look().await?, commit) {
            self.tail.log.borrow_mut().prove(commit);
        }
        Ok(())
    }

    async fn ship_next(&self) -> Result<Option<Delay>> {
        let Some(Position { timeline, shipped, time, .. }) = self.position.borrow().clone() else {
            return Ok(Some(Delay::Commit));
        };
        let parcel = {
            let log = self.tail.log.borrow();
            let stretches = log.committed_from(shipped + 1);
            if stretches.is_empty() {
                let next = log
                    .after(shipped)
                    .first()
                    .map(|stretch| stretch.first)
                    .filter(|next| (shipped + 2..=log.commit()).contains(next));
                return Ok(Some(next.map_or(Delay::Commit, |next| Delay::Gap { shipped, next })));
            }
            let (before, files) = (log.committed_stretch_with(shipped), self.tail.files.borrow().clone());
            Parcel { timeline, first: shipped + 1, stretches, before, not_before: time, files }
        };
        let (etcd, data_dir) = (self.context.etcd_version().await?, self.context.volume.data_dir.clone());
        let snapshots = self.context.settings.init.snapshots.clone();
        let send = self.catalog.run(move |catalog| {
            let cluster = data_dir.db().ok().and_then(|db| db.version().cluster).unwrap_or(etcd);
            let packed = parcel.fill(Writer { etcd, cluster })?.pack(snapshots.compress, &snapshots.keys.get())?;
            catalog.store.write_segment(&parcel.timeline, &packed)?;
            Ok((parcel.timeline, packed.segment))
        });
        let (timeline, segment) = send.await?;
        if let Some(position) = self.position.borrow_mut().as_mut().filter(|position| position.timeline == timeline) {
            (position.shipped, position.time) = (position.shipped.max(segment.last), segment.to_time);
        }
        Ok(None)
    }

    fn skip_to(&self, next: u64, shared: &TaskContext) {
        if let Some(position) = self.position.borrow_mut().as_mut() {
            warn!(
                "The shipped log has a hole: no member still has entries {} to {}. A new base closes it",
                position.shipped + 1,
                next - 1
            );
            position.shipped = next - 1;
            self.context.status.backups.holes.update(|count| count + 1);
            shared.left_a_hole.notify_one();
        }
    }

    /// `None` while another member is to begin the timeline.
    async fn find_position(&self, may_begin: bool) -> Result<Option<Position>> {
        let whereabouts = Whereabouts::find(&self.catalog, &self.etcd.client().await?).await?;
        let found_at = whereabouts.running.index;
        self.prove_by_gauge(RETRY_INTERVAL).await?;
        let differs = match &whereabouts.log_end {
            Some(end) => self.contradicts(end).await?,
            None => false,
        };
        let (timeline, end) = match whereabouts.placement(differs) {
            Placement::Continues(timeline) => (timeline, whereabouts.log_end.as_ref()),
            begins if may_begin || whereabouts.status.is_leader() => (self.catalog.record(begins, |_| {}).await?, None),
            _ => return Ok(None),
        };
        let id = timeline.id();
        let in_store = end.map(|end| end.last).or(whereabouts.base_index(&id));
        let shipped = in_store.or(timeline.ships_after).unwrap_or(timeline.index);
        Ok(Some(Position { timeline: id, shipped, time: end.map_or(0, |end| end.to_time), found_at }))
    }

    /// Whether this member's log has another entry where the store's ends.
    async fn contradicts(&self, end: &Segment) -> Result<bool> {
        let Some(stretch) = self.tail.log.borrow().committed_stretch_with(end.last) else { return Ok(false) };
        let (files, index) = (self.tail.files.borrow().clone(), end.last);
        Ok(on_disk(move || link_at(&files, &stretch, index)).await?.contradicts(end.link))
    }

    /// Ships what is left once etcd has ended, which wrote its commit index as it did.
    pub async fn flush(&self) {
        let ship_all = async {
            self.look().await?;
            while self.tail.log.borrow().last_change() > self.shipped() && self.ship_next().await?.is_none() {}
            anyhow::Ok(())
        };
        match timeout(FLUSH_TIMEOUT, ship_all).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!("The last writes are not shipped: {error:#}"),
            Err(_) => warn!("The last writes are not shipped: the store took over {FLUSH_TIMEOUT:?}"),
        }
    }
}
