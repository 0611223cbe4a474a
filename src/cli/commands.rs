//! The list of commands, and the reading of a command line.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand};

use super::bench::Bench;
use super::info::Info;
use super::operations::{Convolve, Power, Preview, Propagate, Resample};
use super::transform::{Convert, Fourier, Trigonometric};
use super::{Answer, Call, about, jobs, nufft, service};
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::job::Step;

const EXAMPLES: &str = "\
Examples:
  vastfft fft field.npy spectrum.h5 --axes -2,-1 --shift
  mpirun -n 64 vastfft rfft run.h5:/density spectrum.h5 --memory 4GiB
  vastfft fft noise:100000x100000:complex64 out.h5 --dry-run --ranks 64

Exit codes: 0 done; 1 failed while running; 2 wrong usage or unusable input;
75 stopped at a checkpoint, run the same command again.";

/// Fourier transforms of arrays too large for one machine. Runs alone, or under mpirun or srun.
#[derive(Parser)]
#[command(name = "vastfft", bin_name = "vastfft", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Printing", next_display_order = 900)]
pub struct Printing {
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress and no summary
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Fourier transform, as scipy.fft.fftn
    Fft(Fourier),
    /// Inverse Fourier transform, as scipy.fft.ifftn
    Ifft(Fourier),
    /// Fourier transform of real values, as scipy.fft.rfftn
    Rfft(Fourier),
    /// Inverse of rfft, as scipy.fft.irfftn
    Irfft(Fourier),
    /// Cosine transform, as scipy.fft.dctn
    Dct(Trigonometric),
    /// Inverse cosine transform, as scipy.fft.idctn
    Idct(Trigonometric),
    /// Sine transform, as scipy.fft.dstn
    Dst(Trigonometric),
    /// Inverse sine transform, as scipy.fft.idstn
    Idst(Trigonometric),
    /// Convolve with a kernel, as scipy.signal.fftconvolve
    Convolve(Convolve),
    /// Change the number of samples, as scipy.signal.resample
    Resample(Resample),
    /// Carry a wave field over a distance, by the angular spectrum method
    Propagate(Propagate),
    /// Power spectrum P(k) of a field in a periodic box
    Power(Power),
    /// Draw an array's magnitude as a PNG picture
    Preview(Preview),
    /// Non-uniform transform from values at points to modes
    Nufft1(nufft::Type1),
    /// Non-uniform transform from modes to values at points
    Nufft2(nufft::Type2),
    /// Write the same values in another format
    Convert(Convert),
    /// List the arrays of a file
    Info(Info),
    /// Run job files, whose steps keep the array distributed
    Run(jobs::Run),
    /// Stay up and run the jobs of a queue folder
    Serve(service::Serve),
    /// Add a job file to a queue
    Submit(service::Submit),
    /// List the jobs of a queue
    Status(service::Status),
    /// Cancel a queued or running job
    Cancel(service::Cancel),
    /// Time a forward transform in memory
    Bench(Bench),
    /// Print a shell's completion script
    Completions(about::Completions),
}

impl Command {
    fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        match self {
            Self::Fft(command) => command.run(Step::Fft, call),
            Self::Ifft(command) => command.run(Step::Ifft, call),
            Self::Rfft(command) => command.run(Step::Rfft, call),
            Self::Irfft(command) => command.run(Step::Irfft, call),
            Self::Dct(command) => command.run(Step::Dct, call),
            Self::Idct(command) => command.run(Step::Idct, call),
            Self::Dst(command) => command.run(Step::Dst, call),
            Self::Idst(command) => command.run(Step::Idst, call),
            Self::Convolve(command) => command.run(call),
            Self::Resample(command) => command.run(call),
            Self::Propagate(command) => command.run(call),
            Self::Power(command) => command.run(call),
            Self::Preview(command) => command.run(call),
            Self::Nufft1(command) => command.run(call),
            Self::Nufft2(command) => command.run(call),
            Self::Convert(command) => command.run(call),
            Self::Info(command) => command.run(call.comm),
            Self::Run(command) => command.run(call),
            Self::Serve(command) => command.run(call),
            Self::Submit(command) => command.run(call),
            Self::Status(command) => command.run(call),
            Self::Cancel(command) => command.run(call),
            Self::Bench(command) => command.run(call.comm),
            Self::Completions(command) => Ok(command.run()),
        }
    }
}

/// A command line that was understood.
pub enum Parsed {
    Command(Box<CommandLine>),
    /// `--help` or `--version`.
    Answered(Answer, Printing),
}

impl Parsed {
    pub fn printing(&self) -> Printing {
        match self {
            Self::Command(line) => line.printing,
            Self::Answered(_, printing) => *printing,
        }
    }

    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        match self {
            Self::Command(line) => line.command.run(call),
            Self::Answered(answer, _) => Ok(answer),
        }
    }
}

/// Reads each rank's arguments. All ranks get one error if any rank's are wrong, or differ from the others'.
pub fn parse_together(comm: &Comm, arguments: Result<&[String]>) -> Result<Parsed> {
    let parsed = arguments.and_then(|arguments| Ok((parse(arguments)?, arguments.get(1..).unwrap_or_default())));
    let (parsed, mine) = comm.agree("a command", 0, parsed)?;
    let first: Vec<String> = comm.share(0, Some(mine.to_vec()));
    if first == mine {
        return comm.together(Ok(parsed));
    }
    let (rank, mine, first) = (comm.rank(), mine.join(" "), first.join(" "));
    let error = Error::invalid(format!("rank {rank} was given `{mine}`, but rank 0 `{first}`"));
    comm.together(Err(error.with_help("give every rank the same arguments")))
}

fn parse(arguments: &[String]) -> Result<Parsed> {
    let error = match CommandLine::try_parse_from(arguments) {
        Ok(line) => return Ok(Parsed::Command(Box::new(line))),
        Err(error) => error,
    };
    let text = error.render().to_string();
    match error.kind() {
        ErrorKind::DisplayHelp => Ok(Parsed::Answered(Answer::new(&text, &text), Printing::default())),
        ErrorKind::DisplayVersion => {
            let json = arguments.iter().any(|word| word == "--json");
            Ok(Parsed::Answered(about::version(), Printing { json, quiet: false }))
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            Err(Error::invalid("no command is given").with_details(text.lines().map(str::to_owned).collect()))
        }
        _ => Err(wrong_usage(&error, &text)),
    }
}

/// Puts clap's paragraphs (cause, tips, usage) in the form of every other error.
fn wrong_usage(error: &clap::Error, text: &str) -> Error {
    let cause = text.split("\n\n").next().unwrap_or(text).trim_start_matches("error: ").trim_end();
    let mut advice: Vec<_> = text.lines().filter_map(|line| line.trim().strip_prefix("tip: ")).collect();
    let usage = match error.get(ContextKind::Usage) {
        Some(ContextValue::StyledStr(usage)) => usage.to_string().replace("Usage: ", "usage: ").replace('\n', " "),
        _ => String::new(),
    };
    advice.extend([usage.as_str(), "--help lists the options"].into_iter().filter(|part| !part.is_empty()));
    Error::invalid(cause.lines().map(str::trim).collect::<Vec<_>>().join(" ")).with_help(advice.join("; "))
}
