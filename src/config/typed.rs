//! Reads one of the init's variables as a type, and reports it by name if it is not one.

use std::path::PathBuf;
use std::time::Duration;

use super::report::{Report, Subject};
use super::value;
use super::variables::Variable;
use super::vars::Vars;

pub struct Typed<'a> {
    pub vars: &'a Vars,
    pub report: &'a mut Report,
}

impl Typed<'_> {
    /// `None` if the variable is not set, or is reported as wrong.
    pub fn get<T>(&mut self, variable: Variable, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let var = self.vars.get(variable)?;
        let problem = match parse(&var.text) {
            Ok(value) => return Some(value),
            Err(problem) => problem,
        };
        let subject = if variable.handling().is_secret {
            Subject::new(&var.origin)
        } else {
            Subject::with_text(&var.origin, &var.text)
        };
        self.report.error(subject, problem);
        None
    }

    pub fn path(&self, variable: Variable) -> Option<PathBuf> {
        self.text(variable).map(PathBuf::from)
    }

    pub fn text(&self, variable: Variable) -> Option<String> {
        self.vars.get(variable).map(|var| var.text.clone())
    }

    pub fn switch(&mut self, variable: Variable) -> bool {
        self.get(variable, value::boolean).unwrap_or(false)
    }

    pub fn seconds(&mut self, variable: Variable, default: Duration) -> Duration {
        self.get(variable, value::seconds).unwrap_or(default)
    }
}
