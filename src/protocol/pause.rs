//! The operator's switch that stops this member's automatic changes to members and data.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pause {
    is_on: bool,
}

/// Why a change was withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paused;

impl Pause {
    pub fn new(is_on: bool) -> Self {
        Self { is_on }
    }

    /// Hazard: the init undoes, or races with, a repair that a person is making by hand.
    /// Rule: every rule passes the change that it wants through here.
    /// Enough: the switch is private, so no rule can read it in another way, and it is read anew for each decision.
    pub fn permit<T>(self, change: T) -> Result<T, Paused> {
        if rule!(a_paused_member_changes_nothing, self.is_on, without: false) { Err(Paused) } else { Ok(change) }
    }

    /// For what is shown to people and to peers.
    pub fn is_on(self) -> bool {
        self.permit(()).is_err()
    }
}

impl fmt::Display for Paused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("automatic changes are paused")
    }
}

impl std::error::Error for Paused {}
