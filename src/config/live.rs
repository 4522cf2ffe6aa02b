//! A setting that comes from `_FILE` variables, and follows those files while the init runs.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::report::Report;
use super::typed::Typed;
use super::variables::Variable;
use super::vars::Vars;

/// Its clones share one value.
#[derive(Clone)]
pub struct Live<T> {
    parse: fn(&mut Typed) -> Option<T>,
    state: Arc<RwLock<State<T>>>,
}

struct State<T> {
    vars: Vars,
    value: T,
    edition: u64,
}

impl<T: Clone> Live<T> {
    /// `parse` may read only those variables.
    pub(super) fn read(typed: &mut Typed, variables: &[Variable], parse: fn(&mut Typed) -> Option<T>) -> Option<Self> {
        let state = State { value: parse(typed)?, vars: typed.vars.only(variables), edition: 0 };
        Some(Self { parse, state: Arc::new(RwLock::new(state)) })
    }

    fn state(&self) -> RwLockReadGuard<'_, State<T>> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self) -> T {
        self.state().value.clone()
    }

    /// It rises with each change.
    pub fn edition(&self) -> u64 {
        self.state().edition
    }

    pub fn has_file(&self) -> bool {
        self.state().vars.has_file()
    }

    /// Reads the files, and so may block. Gives the variables whose text has changed. After an error the value stays.
    pub fn reload(&self) -> Result<Vec<String>, String> {
        let (mut report, before) = (Report::default(), self.state().vars.clone());
        let vars = before.with_files_read_again(&mut report);
        let changed = vars.differing_from(&before);
        if report.errors.is_empty()
            && !changed.is_empty()
            && let Some(value) = (self.parse)(&mut Typed { vars: &vars, report: &mut report })
            && report.errors.is_empty()
        {
            let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
            *state = State { vars, value, edition: state.edition + 1 };
        }
        if report.errors.is_empty() { Ok(changed) } else { Err(report.errors.join("; ")) }
    }
}

impl<T> fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}
