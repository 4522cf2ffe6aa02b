//! Reads one of the init's variables as a type, and reports it by name if it is not one.

use std::time::Duration;

use super::report::Report;
use super::value;
use super::vars::Vars;

pub struct Typed<'a> {
    pub vars: &'a Vars,
    pub report: &'a mut Report,
}

impl Typed<'_> {
    pub fn get<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let var = self.vars.get(name)?;
        parse(&var.text).map_err(|problem| self.report.error(format!("{}={:?}", var.origin, var.text), problem)).ok()
    }

    /// The error does not show the value.
    pub fn secret<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let var = self.vars.get(name)?;
        parse(&var.text).map_err(|problem| self.report.error(&var.origin, problem)).ok()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.vars.get(name).map(|var| var.text.clone())
    }

    pub fn switch(&mut self, name: &str) -> bool {
        self.get(name, value::boolean).unwrap_or(false)
    }

    pub fn seconds(&mut self, name: &str, default: Duration) -> Duration {
        self.get(name, value::seconds).unwrap_or(default)
    }
}
