//! The duties of PID 1: children, signals, privileges.

mod binary;
mod children;
mod foreground;
pub mod memory;
#[cfg(target_env = "gnu")]
pub mod name_services;
mod news;
pub mod privileges;
mod relay;
mod signals;

pub use binary::{Binary, on_path};
pub use children::{Child, Children, Status};
pub use foreground::run_in_foreground;
pub use news::News;
pub use relay::{Relay, last_words};
pub use signals::{Signals, Stop};
