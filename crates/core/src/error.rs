//! The one error type. It is plain data, so that the rank that met a failure can hand it to all the others.

mod shown;

use std::fmt;

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use self::shown::{Shown, ShownLine, steers_terminal};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Wrong usage or unusable input. The command exits with 2.
    Invalid,
    /// A failure while running, such as a full disk. The command exits with 1.
    Failed,
    /// The job stopped at a checkpoint and goes on when run again. The command exits with 75.
    Stopped,
}

/// What went wrong, for code that must tell one failure from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// None of those below.
    #[default]
    Other,
    /// The system refused memory.
    OutOfMemory,
    /// The job cannot keep to its memory cap.
    OverMemoryCap,
    /// The input has missing or non-finite cells.
    NonFiniteInput,
    /// The input changed while it was in use.
    InputChanged,
    /// A file does not hold what its format or its checksum says.
    Damaged,
    /// The result is further from the truth than it may be.
    Inexact,
    /// The output exists already.
    OutputExists,
    /// Another job owns the output.
    OutputBusy,
    /// An earlier run has left work that this one cannot go on with.
    UnusableCheckpoint,
    /// MPI is not running, is not for this thread, or is not the one that the library was built for.
    UnusableMpi,
}

/// An option of a job that would mend an [`Error`]. Each front end spells it in its own way, or has no such option.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Remedy {
    /// As a job file's key.
    pub option: String,
    /// Empty for a switch, and where no one value is proposed.
    pub value: String,
    /// The words that follow the option, such as `to replace it`.
    pub effect: String,
}

/// What went wrong, and what to do about it. A collective call returns the same error on every rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    #[serde(default)]
    cause: Cause,
    message: String,
    #[serde(default)]
    details: Vec<String>,
    help: Option<String>,
    #[serde(default)]
    remedies: Vec<Remedy>,
}

impl Error {
    /// An error of the given kind, for a program's own failures inside `vastfft::run`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            cause: Cause::Other,
            message: message.into(),
            details: Vec::new(),
            help: None,
            remedies: Vec::new(),
        }
    }

    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    #[doc(hidden)]
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    #[doc(hidden)]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    #[doc(hidden)]
    pub fn with_cause(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// Lines that are listed under the message, which is itself one line.
    #[doc(hidden)]
    pub fn with_details(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    /// Adds a [`Remedy`]. The message and the help name no option.
    #[doc(hidden)]
    pub fn with_remedy(mut self, option: &str, value: impl fmt::Display, effect: impl Into<String>) -> Self {
        self.remedies.push(Remedy { option: option.to_owned(), value: value.to_string(), effect: effect.into() });
        self
    }

    /// Keeps only the remedies for which `is_open` holds.
    #[doc(hidden)]
    pub fn retaining_remedies(mut self, is_open: impl Fn(&Remedy) -> bool) -> Self {
        self.remedies.retain(is_open);
        self
    }

    /// The error as a front end shows it: its remedies, as `spell` words an option with its value, lead its help.
    #[doc(hidden)]
    pub fn worded(mut self, spell: impl Fn(&Remedy) -> String) -> Self {
        let word = |remedy: Remedy| format!("{} {}", spell(&remedy), remedy.effect).trim_end().to_owned();
        let ways: Vec<_> = self.remedies.drain(..).map(word).chain(self.help.take()).collect();
        if ways.is_empty() { self } else { self.with_help(ways.join(", or ")) }
    }

    /// The error with the name of what it is about in front.
    #[doc(hidden)]
    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, as a value to match on.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// What went wrong in words, without the advice.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it, where that is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

/// Control characters in names are escaped, and very long names are cut.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ShownLine(&self.message).fmt(f)?;
        self.details.iter().try_for_each(|line| write!(f, "\n  {}", ShownLine(line)))?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {}", ShownLine(help)))
    }
}

impl std::error::Error for Error {}
