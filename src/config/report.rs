//! Collects everything that is wrong with the settings, so that one start shows it all.

use std::fmt::{self, Display};

use super::variables::Variable;

/// The wrong file can hold thousands of names, and a suggestion compares one with every known name.
const MAX_UNKNOWN_NAMES: usize = 20;
/// Of warnings, and of errors.
const MAX_LINES: usize = 200;

/// What an error opens with, such as `ETCD_NAME="a"`.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The variable, flag, file or file key, as the user wrote it.
    origin: String,
    shown_value: Option<String>,
}

impl Subject {
    pub fn new(origin: impl Display) -> Self {
        Self { origin: origin.to_string(), shown_value: None }
    }

    pub fn with_value(origin: impl Display, value: impl Display) -> Self {
        Self { origin: origin.to_string(), shown_value: Some(value.to_string()) }
    }

    /// Quotes the text, so that stray spaces and control characters show.
    pub fn with_text(origin: impl Display, text: &str) -> Self {
        Self::with_value(origin, format_args!("{text:?}"))
    }
}

impl From<Variable> for Subject {
    fn from(variable: Variable) -> Self {
        Self::new(variable)
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shown_value {
            Some(value) => write!(f, "{}={value}", self.origin),
            None => f.write_str(&self.origin),
        }
    }
}

/// An error from code that has no report at hand. It keeps its subject for when it gets into one.
#[derive(Debug)]
pub struct SettingError {
    pub subject: Subject,
    /// It ends with the fix.
    pub problem: String,
}

impl Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.problem)
    }
}

impl std::error::Error for SettingError {}

#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// The origin of each error's subject.
    at_fault: Vec<String>,
}

impl Report {
    /// `problem` ends with the fix.
    pub fn error(&mut self, subject: impl Into<Subject>, problem: impl Display) {
        let subject = subject.into();
        self.errors.push(format!("{subject}: {problem}"));
        self.at_fault.push(subject.origin);
    }

    pub fn add_unless_blamed(&mut self, error: SettingError) {
        if !self.blames(&error.subject.origin) {
            self.error(error.subject, error.problem);
        }
    }

    pub fn warn(&mut self, subject: impl Display, problem: impl Display) {
        self.warnings.push(format!("{subject}: {problem}"));
    }

    /// Logs everything, and says whether it is safe to go on.
    #[must_use]
    pub fn log(&self) -> bool {
        bounded(&self.warnings, "warnings").for_each(|warning| tracing::warn!("{warning}"));
        bounded(&self.errors, "errors").for_each(|error| tracing::error!("{error}"));
        self.errors.is_empty()
    }

    /// Whether `name` already has an error, which makes a follow-up error noise.
    ///
    /// A longer name counts too: `X_FILE` for `X`, and `ETCD_INITIAL_CLUSTER_STATE` for `ETCD_INITIAL_CLUSTER`.
    pub fn blames(&self, name: &str) -> bool {
        self.at_fault.iter().any(|origin| origin.starts_with(name))
    }
}

fn bounded(lines: &[String], kind: &str) -> impl Iterator<Item = String> {
    let left_out = lines.len().saturating_sub(MAX_LINES);
    lines.iter().take(MAX_LINES).cloned().chain((left_out > 0).then(|| format!("{left_out} more {kind} are not shown")))
}

/// Lets the first unknown names have a warning each, and counts the rest.
#[derive(Default)]
pub struct UnknownNames(usize);

impl UnknownNames {
    /// Counts one, and says whether it gets a warning of its own.
    pub fn admit(&mut self) -> bool {
        self.0 += 1;
        self.0 <= MAX_UNKNOWN_NAMES
    }

    pub fn left_out(&self) -> Option<usize> {
        self.0.checked_sub(MAX_UNKNOWN_NAMES).filter(|count| *count > 0)
    }
}

/// `; did you mean X?` for the known name nearest to `unknown`.
pub fn suggestion(unknown: &str, known: impl IntoIterator<Item = String>) -> String {
    known
        .into_iter()
        // The distance is at least this difference, so a very long name is compared with none.
        .filter(|name| name.len().abs_diff(unknown.len()) <= unknown.len() / 2)
        .map(|name| (strsim::damerau_levenshtein(unknown, &name), name))
        .min()
        .filter(|(distance, _)| *distance <= unknown.len() / 2)
        .map(|(_, name)| format!("; did you mean {name}?"))
        .unwrap_or_default()
}
