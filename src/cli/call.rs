//! What a command is given, and what it gives back.

use serde::Serialize;

use crate::comm::Comm;
use crate::error::ShownLine;
use crate::job::Control;

/// What a command runs with.
pub struct Call<'a, 'c> {
    pub comm: &'a Comm,
    pub control: Control<'c>,
    /// The whole command line, the program first.
    pub arguments: &'a [String],
}

/// What a command has to say when it is done.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What `--json` prints.
    pub report: serde_json::Value,
    /// The same for people.
    pub text: String,
    /// The text only sums up work whose result is elsewhere, so `--quiet` leaves it out.
    pub(super) is_summary: bool,
}

impl Answer {
    /// An answer that is itself what the user asked for.
    pub(super) fn new(report: &impl Serialize, text: impl ToString) -> Self {
        let report = serde_json::to_value(report).expect("reports are plain data");
        let lines: Vec<_> = text.to_string().split('\n').map(|line| ShownLine(line).to_string()).collect();
        Self { report, text: lines.join("\n"), is_summary: false }
    }

    pub(super) fn summary(report: &impl Serialize, text: impl ToString) -> Self {
        Self { is_summary: true, ..Self::new(report, text) }
    }

    /// The answer with a script as its text, of which no word may be cut.
    pub(super) fn with_script(mut self, script: String) -> Self {
        self.report["script"] = script.as_str().into();
        Self { text: script, ..self }
    }
}
