//! The bounds of one search: the members, their settings, and how often each kind of fault may strike.

use std::fmt;

use crate::mutants::Rule;
use crate::properties::Property;
use crate::set::Set;
use crate::world::MAX;

#[derive(Clone, Copy, Debug, Hash)]
pub struct Scenario {
    pub size: usize,
    pub start: Start,
    pub faults: Faults,
    /// `ETCD_DISASTER_RECOVERY`, on every member.
    pub recovery_is_on: bool,
    /// The machines in each member's `ETCD_INITIAL_CLUSTER`. With `None`, every member lists all.
    pub lists: Option<&'static [&'static [usize]]>,
    /// A founding lasts until `FoundingPhase::end` says so, and a crash can fall between the journal and its step.
    /// Otherwise a founding is over as soon as it begins, which leaves far fewer states.
    pub has_founding_phase: bool,
    /// A learner may ask for its own promotion, as it does under a leader that has another entrypoint.
    pub has_self_promotion: bool,
    /// Each member's recipe for a restore side by side. One that has none here leaves every restore to a founder.
    pub recipes: &'static [u8],
    /// A known gap of the product to walk into. Every search outside `gaps` stays clear of them.
    pub gap: Option<Gap>,
    pub rule_off: Option<Rule>,
    pub checks: Checks,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Start {
    Empty,
    /// So many members already vote.
    Formed(usize),
    /// All have just been started by etcd's static bootstrap, and none has announced itself.
    Bootstrapped,
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Checks {
    All,
    Only(Property),
    AllBut(Property),
}

/// Each is pinned and explained in `gaps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    /// An advised `reset` must be accepted even while some etcd shows a member list that is not the current one.
    ResetBesideWrongList,
}

/// How many of each may still happen. Some are no faults, but need a bound too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Faults {
    pub crashes: u8,
    pub wipes: u8,
    pub damages: u8,
    pub partitions: u8,
    /// Leaders that are cut off with entries that they never commit.
    pub tails: u8,
    /// Answers that are used long after they were given.
    pub stale_answers: u8,
    pub snapshots: u8,
    /// Snapshots of a busier cluster that turn up in a member's store.
    pub strangers_snapshots: u8,
    /// `prestop`, `preupgrade`, or the eviction of a silent learner.
    pub removals: u8,
    /// Acknowledged ones.
    pub writes: u8,
    /// Run when no cluster could serve again, with or without `--without`.
    pub resets: u8,
    /// Run while a cluster serves or could, and so never with `--without`, which would waive the invariants.
    pub hasty_resets: u8,
    /// Commands that a log suggests, and that someone pastes.
    pub advice: u8,
    pub pauses: u8,
    /// Foundings, and waits for a peer to begin its restore, that time out although they could still go on.
    pub stalls: u8,
}

pub const NONE: Faults = Faults {
    crashes: 0,
    wipes: 0,
    damages: 0,
    partitions: 0,
    tails: 0,
    stale_answers: 0,
    snapshots: 0,
    strangers_snapshots: 0,
    removals: 0,
    writes: 0,
    resets: 0,
    hasty_resets: 0,
    advice: 0,
    pauses: 0,
    stalls: 0,
};

pub fn without_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario {
        size,
        start,
        faults,
        recovery_is_on: false,
        lists: None,
        has_founding_phase: false,
        has_self_promotion: false,
        recipes: &[],
        gap: None,
        rule_off: None,
        checks: Checks::All,
    }
}

pub fn with_recovery(size: usize, start: Start, faults: Faults) -> Scenario {
    Scenario { recovery_is_on: true, ..without_recovery(size, start, faults) }
}

impl Scenario {
    pub fn with_lists(self, lists: &'static [&'static [usize]]) -> Self {
        Self { lists: Some(lists), ..self }
    }

    pub fn with_founding_phase(self) -> Self {
        Self { has_founding_phase: true, ..self }
    }

    pub fn side_by_side(self) -> Self {
        self.with_recipes(&[0; MAX])
    }

    pub fn with_recipes(self, recipes: &'static [u8]) -> Self {
        Self { recipes, has_founding_phase: true, ..self }
    }

    pub fn with_self_promotion(self) -> Self {
        Self { has_self_promotion: true, ..self }
    }

    pub fn with_gap(self, gap: Gap) -> Self {
        Self { gap: Some(gap), ..self }
    }

    pub fn without_rule(self, rule: Rule) -> Self {
        Self { rule_off: Some(rule), ..self }
    }

    pub fn listed_by(&self, at: usize) -> Set {
        match self.lists {
            Some(lists) => lists[at].iter().copied().collect(),
            None => (0..self.size).collect(),
        }
    }

    /// Whether any member can come to want a recovery. If none can, a running member's questions lead to nothing.
    pub fn may_recover(&self) -> bool {
        let Faults { resets, hasty_resets, advice, .. } = self.faults;
        self.recovery_is_on || self.has_founding_phase || resets + hasty_resets + advice > 0
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} members, {:?}", self.size, self.start)?;
        let faults = format!("{:?}", self.faults);
        let counts = faults.trim_start_matches("Faults { ").trim_end_matches(" }").split(", ");
        for count in counts.filter(|count| !count.ends_with(": 0")) {
            write!(f, ", {count}")?;
        }
        if let Some(lists) = self.lists {
            write!(f, ", lists {lists:?}")?;
        }
        if self.has_founding_phase {
            f.write_str(", founding phase")?;
        }
        if !self.recipes.is_empty() {
            f.write_str(", side by side")?;
        }
        if self.has_self_promotion {
            f.write_str(", self-promotion")?;
        }
        f.write_str(if self.recovery_is_on { ", recovery on" } else { ", recovery off" })
    }
}
