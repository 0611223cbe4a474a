//! The list of commands, and the reading of a command line.

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand, ValueHint};
use clap_complete::Shell;
use serde_json::json;

use super::bench::BenchFlags;
use super::tune::Tune;
use super::{Answer, Call, jobs, service};
use crate::comm::{Comm, mpi_version};
use crate::error::{Error, Result, Shown, ShownLine};
use crate::job::{Control, Job, KeyValue, Keys, as_key, is_switch};
use crate::kernel::simd_name;
use crate::store::{self, ArrayName, hdf5_version};

const ABOUT: &str = "Fourier transforms of arrays too large for one machine. Runs alone, or under mpirun or srun";
const EXAMPLES: &str = "\
Examples:
  vastfft fft field.npy spectrum.h5 --axes -2,-1 --shift
  mpirun -n 64 vastfft rfft run.h5:/density spectrum.h5 --memory 4GiB
  vastfft fft noise:100000x100000:complex64 out.h5 --dry-run --ranks 64

Exit codes: 0 done; 1 failed while running; 2 wrong usage or unusable input;
75 stopped at a checkpoint, run the same command again.";

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Printing", next_display_order = 900)]
pub struct Printing {
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress and no summary
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

// The commands that are not a job of one step.
#[derive(Subcommand)]
enum Tool {
    /// List the arrays of a file
    Info {
        /// An HDF5, .npy, Zarr, FITS or MRC file; file.h5:/group lists one group
        #[arg(value_hint = ValueHint::FilePath)]
        file: String,
    },
    /// Run job files, whose steps keep the array distributed
    Run(jobs::RunFlags),
    /// Stay up and run the jobs of a queue folder
    Serve(service::Serve),
    /// Add a job file to a queue
    Submit(service::Submit),
    /// List the jobs of a queue
    Status(service::Status),
    /// Cancel a queued or running job
    Cancel(service::Cancel),
    /// Time a forward transform in memory
    Bench(BenchFlags),
    /// Measure the rates of these ranks' nodes, and write a machine file
    Tune(Tune),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

fn program() -> Command {
    let program = Command::new("vastfft").bin_name("vastfft").version(env!("CARGO_PKG_VERSION")).about(ABOUT);
    let program = program.after_help(EXAMPLES).max_term_width(110).subcommands(jobs::commands());
    Printing::augment_args(Tool::augment_subcommands(program))
        .mut_subcommand("run", |run| Job::with_options(run, &["input", "output"]))
        .mut_subcommands(|command| command.mut_args(|arg| if is_switch(&arg) { arg } else { arg.ignore_case(true) }))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

/// A command line that was understood.
pub struct Invocation {
    pub printing: Printing,
    asked: Asked,
}

enum Asked {
    Command(ArgMatches),
    /// `--help` or `--version`.
    Answered(Answer),
}

impl Invocation {
    pub fn run(self, call: Call<'_, '_>) -> Result<Answer> {
        let matches = match self.asked {
            Asked::Command(matches) => matches,
            Asked::Answered(answer) => return Ok(answer),
        };
        let (name, flags) = matches.subcommand().expect("a command is required");
        if !Tool::has_subcommand(name) {
            return jobs::run_step(&matches, flags, call);
        }
        match Tool::from_arg_matches(&matches).expect("the flags are the command's") {
            Tool::Info { file } => info(call.comm, &file),
            Tool::Run(command) => command.run(flags, call),
            Tool::Serve(command) => command.run(call),
            Tool::Submit(command) => command.run(call),
            Tool::Status(command) => command.run(call),
            Tool::Cancel(command) => command.run(call),
            Tool::Bench(command) => command.run(call.comm),
            Tool::Tune(command) => command.run(call.comm),
            Tool::Completions { shell } => Ok(completions(shell)),
        }
    }
}

fn info(comm: &Comm, file: &str) -> Result<Answer> {
    let listing = comm.on_first(|| store::list(&ArrayName::parse(file)?))?;
    let notes: String = listing.notes.iter().map(|note| format!("\nnote: {}", ShownLine(note))).collect();
    Ok(Answer::new(&listing, format!("{listing}{notes}")))
}

fn completions(shell: Shell) -> Answer {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program(), "vastfft", &mut script);
    Answer::new(&json!({}), "").with_script(String::from_utf8_lossy(&script).into_owned())
}

fn version() -> Answer {
    let (version, mpi, hdf5, simd) = (env!("CARGO_PKG_VERSION"), mpi_version(), hdf5_version(), simd_name());
    let text = format!("vastfft {version}\nMPI:  {mpi}\nHDF5: {hdf5}\nSIMD: {simd}").replace('\t', " ");
    Answer::new(&json!({ "version": version, "mpi": mpi, "hdf5": hdf5, "simd": simd }), text)
}

/// What a command does with a launcher's ranks.
pub enum RankUse {
    All,
    /// One process changes a queue.
    ActsOnce,
    /// It changes nothing, and one process can answer.
    OnlyReads,
}

pub fn rank_use(arguments: &[String]) -> RankUse {
    let matches = match parse(arguments).map(|parsed| parsed.asked) {
        Ok(Asked::Command(matches)) => matches,
        Ok(Asked::Answered(_)) => return RankUse::OnlyReads,
        Err(_) => return RankUse::All,
    };
    let (name, flags) = matches.subcommand().expect("a command is required");
    let is_given = |flag| flags.try_contains_id(flag).unwrap_or(false);
    match name {
        "info" | "status" | "completions" => RankUse::OnlyReads,
        "submit" | "cancel" => RankUse::ActsOnce,
        // A dry run for another machine.
        _ if is_given("ranks") || is_given("node_cores") => RankUse::OnlyReads,
        _ => RankUse::All,
    }
}

/// Runs a command line, whose first word names the program. Collective: all ranks get the same error.
pub fn invoke(comm: &Comm, arguments: &[String], control: Control<'_>) -> Result<Answer> {
    parse_together(comm, Ok(arguments))?.run(Call { comm, control, arguments })
}

/// Reads each rank's arguments. All ranks get one error if any rank's are wrong, or differ from the others'.
pub fn parse_together(comm: &Comm, arguments: Result<&[String]>) -> Result<Invocation> {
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

fn parse(arguments: &[String]) -> Result<Invocation> {
    let mut words = arguments.to_vec();
    if let Some(command) = words.iter_mut().skip(1).find(|word| !word.starts_with('-')) {
        command.make_ascii_lowercase();
    }
    let error = match program().try_get_matches_from(words) {
        Ok(matches) => {
            let printing = Printing::from_arg_matches(&matches).expect("every command has these flags");
            return Ok(Invocation { printing, asked: Asked::Command(matches) });
        }
        Err(error) => error,
    };
    let text = error.render().to_string();
    let answered =
        |answer, json| Ok(Invocation { printing: Printing { json, quiet: false }, asked: Asked::Answered(answer) });
    match error.kind() {
        ErrorKind::DisplayHelp => answered(Answer::new(&text, &text), false),
        ErrorKind::DisplayVersion => answered(version(), arguments.iter().any(|word| word == "--json")),
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            Err(Error::invalid("no command is given").with_details(text.lines().map(str::to_owned).collect()))
        }
        _ => {
            let tips = text.lines().filter_map(|line| line.trim().strip_prefix("tip: ")).map(str::to_owned);
            let usage =
                error.get(ContextKind::Usage).map(|usage| one_line(&usage.to_string().replace("Usage", "usage")));
            let advice: Vec<_> = tips.chain(usage).chain(["--help lists the options".to_owned()]).collect();
            Err(Error::invalid(cause(&error)).with_help(advice.join("; ")))
        }
    }
}

/// The first of clap's paragraphs, which are the cause, tips and the usage.
fn cause(error: &clap::Error) -> String {
    one_line(error.render().to_string().split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
}

fn one_line(text: &str) -> String {
    text.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The command line for a call from Python, whose errors speak of keywords. Each keyword comes with its value, and
/// with the way in which Python writes that.
pub fn command_line(
    name: &str,
    operands: Vec<String>,
    keywords: Vec<(String, KeyValue, String)>,
) -> Result<Vec<String>> {
    let mut program = program();
    program.build();
    let command = program.find_subcommand(name).ok_or_else(|| Error::invalid(format!("there is no command {name}")))?;
    let mut keys = Keys::of(command);
    for (keyword, value, written) in keywords {
        if keys.option(&keyword).is_none() {
            let advice = keys.nearest(&keyword, &["comm", "progress"], "keywords");
            return Err(Error::invalid(format!("{name} has no keyword `{}`", Shown(keyword))).with_help(advice));
        }
        keys.set(&keyword, value, &written)?;
    }
    // After `--`, a name that starts with a dash is still a name.
    let line = [vec!["vastfft".to_owned(), name.to_owned()], keys.flags, vec!["--".to_owned()], operands].concat();
    let Err(error) = program.clone().try_get_matches_from(&line) else { return Ok(line) };
    let as_keyword = |text: String, option: &clap::Arg| match option.get_long() {
        Some(flag) => text.replace(&option.to_string(), &as_key(flag)),
        None => text,
    };
    Err(Error::invalid(command.get_arguments().fold(cause(&error), as_keyword)))
}
