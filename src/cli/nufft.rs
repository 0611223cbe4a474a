//! `nufft1` and `nufft2`.

use clap::{Args, ValueHint};

use super::flags::{Files, JobFlags};
use super::values::{Lengths, word};
use super::{Answer, Call};
use crate::error::Result;
use crate::job::{NufftOptions, Step};
use crate::nufft::Sign;

const POINTS_HELP: &str = "Angles in radians, of shape (M, d) or (..., d), for d = 1 to 3 axes of modes";
const OUTPUT_HELP: &str = "file.h5, file.h5:/path or file.npy";

#[derive(Args)]
#[command(mut_arg("scratch", |flag| flag.hide(true)))]
#[command(mut_arg("grid", |flag| flag.help("GxP: G groups of ranks share the stack, and the P ranks of each share the modes [default: chosen]")))]
struct NufftFlags {
    /// The relative error to keep to [default: 1e-5 in single precision, 1e-9 in double]
    #[arg(long, value_name = "E", allow_hyphen_values = true)]
    eps: Option<f64>,
    /// The sign in exp(±i k·x) [default: plus for nufft1, minus for nufft2]
    #[arg(long, value_parser = word::<Sign>(&["plus", "minus"]))]
    sign: Option<Sign>,
    #[command(flatten)]
    job: JobFlags,
}

#[derive(Args)]
pub struct Type1 {
    #[arg(value_hint = ValueHint::FilePath, help = POINTS_HELP)]
    points: String,
    /// A value for each point: of shape (M), or (T, M) for a stack
    #[arg(value_hint = ValueHint::FilePath)]
    values: String,
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath, help = OUTPUT_HELP)]
    output: String,
    /// The number of modes along each axis, such as 32,32,32
    #[arg(long)]
    modes: Lengths,
    #[command(flatten)]
    flags: NufftFlags,
}

impl Type1 {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let NufftFlags { eps, sign, job } = self.flags;
        let options = NufftOptions { points: self.points, modes: Some(self.modes.0), eps, sign };
        job.run(Files { input: self.values, output: self.output }, vec![Step::Nufft1(options)], call)
    }
}

#[derive(Args)]
pub struct Type2 {
    #[arg(value_hint = ValueHint::FilePath, help = POINTS_HELP)]
    points: String,
    /// The modes, centred as by fftshift: with d axes, and one more in front for a stack
    #[arg(value_hint = ValueHint::FilePath)]
    modes: String,
    #[arg(value_name = "OUT", value_hint = ValueHint::FilePath, help = OUTPUT_HELP)]
    output: String,
    #[command(flatten)]
    flags: NufftFlags,
}

impl Type2 {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let NufftFlags { eps, sign, job } = self.flags;
        let options = NufftOptions { points: self.points, modes: None, eps, sign };
        job.run(Files { input: self.modes, output: self.output }, vec![Step::Nufft2(options)], call)
    }
}
