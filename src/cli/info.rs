//! `info`: the arrays of a file.

use clap::Args;

use super::Answer;
use crate::comm::Comm;
use crate::error::{Result, ShownLine};
use crate::store::{self, ArrayName};

#[derive(Args)]
pub struct Info {
    /// An HDF5 or .npy file; file.h5:/group lists one group
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: String,
}

impl Info {
    pub fn run(self, comm: &Comm) -> Result<Answer> {
        let listing = comm.on_first(|| store::list(&ArrayName::parse(&self.file)?))?;
        let notes: String = listing.notes.iter().map(|note| format!("\nnote: {}", ShownLine(note))).collect();
        Ok(Answer::new(&listing, format!("{listing}{notes}")))
    }
}
