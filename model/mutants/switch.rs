//! The switch that each `rule!` reads. It belongs to a thread, so that tests can run side by side.

use std::cell::Cell;

use super::Rule;

thread_local! {
    static SWITCHED_OFF: Cell<Option<Rule>> = const { Cell::new(None) };
}

/// `None` switches every rule on.
pub fn switch_off(rule: Option<Rule>) {
    SWITCHED_OFF.set(rule);
}

pub fn switched_off() -> Option<Rule> {
    SWITCHED_OFF.get()
}

pub fn is_off(rule: Rule) -> bool {
    switched_off() == Some(rule)
}
