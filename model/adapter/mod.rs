//! Puts the model's state to the product's own functions, and reads their answers back.
//!
//! This stands where the product's supervisor, tasks and commands do: it gathers an observation, and calls `protocol`.

mod commands;
mod names;
mod report;
mod round;
mod tasks;

pub use commands::{accepts_reset, prestop_change, preupgrade_removes, reset_request, retired_after_readmitting};
pub use names::{member, name, peer_urls};
pub use report::{Settings, Survey, fresher_set_aside, reset_in_force};
pub use round::{Advice, Command, ConfirmedList, Next, Round};
pub use tasks::{founding_ends, leaders_change, own_promotion};
