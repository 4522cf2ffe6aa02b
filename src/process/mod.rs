//! The duties of PID 1: children, signals, privileges.

pub mod backstop;
mod children;
mod foreground;
#[cfg(target_env = "gnu")]
pub mod name_services;
pub mod privileges;
mod search_path;
mod signals;

pub use children::{Child, Children, Output, Status};
pub use foreground::run_in_foreground;
pub use search_path::{is_runnable, on_path};
pub use signals::{Signals, Stop};
