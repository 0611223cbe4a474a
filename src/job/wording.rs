//! An error's remedies, in the words of whoever stated the job.

use super::description::Job;
use super::keys::{Keys, is_switch};
use crate::error::{Error, Remedy};

/// How a front end spells an option with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// `--precision double`
    Flags,
    /// `precision = "double"`
    JobFile,
    /// `precision="double"`
    Python,
}

impl Spelling {
    /// The error with its remedies put into its help. One that was worded before stays as it is.
    pub fn word(self, error: Error) -> Error {
        error.worded(|remedy| self.spell(remedy))
    }

    fn spell(self, Remedy { option, value, .. }: &Remedy) -> String {
        let of_job = Job::with_options(clap::Command::default(), &[]);
        let value =
            if value.is_empty() && Keys::of(&of_job).option(option).is_some_and(is_switch) { "true" } else { value };
        let is_bare = value.parse::<f64>().is_ok() || value.parse::<bool>().is_ok();
        let literal = if is_bare { value.to_owned() } else { format!("{value:?}") };
        let flag = option.replace('_', "-");
        match (self, value) {
            (Self::Flags, "" | "true") => format!("pass --{flag}"),
            (Self::Flags, "false") => format!("pass --no-{flag}"),
            (Self::Flags, _) if value.contains(' ') => format!("pass --{flag} {literal}"),
            (Self::Flags, _) => format!("pass --{flag} {value}"),
            (Self::JobFile, "") => format!("set `{option}`"),
            (Self::JobFile, _) => format!("set {option} = {literal}"),
            (Self::Python, "") => format!("pass `{option}`"),
            (Self::Python, "true") => format!("pass {option}=True"),
            (Self::Python, "false") => format!("pass {option}=False"),
            (Self::Python, _) => format!("pass {option}={literal}"),
        }
    }
}
