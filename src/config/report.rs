//! Collects everything that is wrong with the settings, so that one start shows it all.

use std::fmt::Display;

#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl Report {
    /// `subject` names the variable, flag or file; `problem` ends with the fix.
    pub fn error(&mut self, subject: impl Display, problem: impl Display) {
        self.errors.push(format!("{subject}: {problem}"));
    }

    pub fn warn(&mut self, subject: impl Display, problem: impl Display) {
        self.warnings.push(format!("{subject}: {problem}"));
    }

    /// Logs everything, and says whether it is safe to go on.
    #[must_use]
    pub fn log(&self) -> bool {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.errors.iter().for_each(|error| tracing::error!("{error}"));
        self.errors.is_empty()
    }

    /// Whether `name` already has an error, which makes a follow-up error noise.
    pub fn blames(&self, name: &str) -> bool {
        self.errors.iter().any(|error| error.starts_with(name))
    }
}

/// `; did you mean X?` for the known name nearest to `unknown`.
pub fn suggestion(unknown: &str, known: impl IntoIterator<Item = String>) -> String {
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(unknown, &name), name))
        .min()
        .filter(|(distance, _)| *distance <= unknown.len() / 2)
        .map(|(_, name)| format!("; did you mean {name}?"))
        .unwrap_or_default()
}
