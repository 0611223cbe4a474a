//! The command as a process: signals, MPI, panics, printing from one rank, and the exit code.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Once;

use super::commands::{Printing, RankUse, parse_together, rank_use};
use super::progress::{Progress, tell};
use super::stopping::{STOP, StopState, handle_signals};
use super::{Answer, Call};
use crate::comm::{Comm, World, is_launched_after_first, is_launchers_child, speak_for_all};
use crate::error::{Error, ErrorKind, Result, steers_terminal};
use crate::job::{Control, Event, Spelling};

/// Runs this process's command line.
pub fn main() -> ExitCode {
    handle_signals();
    report_panics_plainly();
    // A launcher's variables also reach what its processes start, such as the commands of an interactive shell.
    let world = match arguments().map_or(RankUse::All, |arguments| rank_use(&arguments)) {
        RankUse::OnlyReads if is_launched_after_first() => return ExitCode::SUCCESS,
        RankUse::OnlyReads => Ok(World::alone()),
        RankUse::ActsOnce if !is_launchers_child() => Ok(World::alone()),
        _ => World::start(),
    };
    let world = match world {
        Ok(world) => world,
        Err(error) => {
            speak_for_all(|| tell(format_args!("error: {error}")));
            return exit_code(&error).into();
        }
    };
    world.abort_on_panic();
    let code = match catch_unwind(AssertUnwindSafe(|| run(world.comm()).map_err(|error| Spelling::Flags.word(error)))) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => {
            if world.comm().rank() == 0 {
                let label = if error.kind() == ErrorKind::Stopped { "stopped" } else { "error" };
                tell(format_args!("{label}: {error}"));
            }
            exit_code(&error)
        }
        Err(_) => 1,
    };
    world.end(code).into()
}

fn run(comm: &Comm) -> Result<()> {
    let arguments = arguments();
    let parsed = parse_together(comm, arguments.as_deref().map_err(Error::clone))?;
    let printing = parsed.printing;
    let mut progress = (comm.rank() == 0).then(|| Progress::new(printing.quiet));
    let mut state = StopState { is_first_rank: comm.rank() == 0, steps: 0 };
    let mut on_event = |event: Event<'_>| {
        state.hear(event);
        progress.iter_mut().for_each(|progress| progress.hear(event));
    };
    let control = Control { on_event: Some(&mut on_event), stop: Some(&STOP), ..Control::default() };
    let answer = parsed.run(Call { comm, control, arguments: &arguments? });
    drop(progress);
    let is_stopped = answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped);
    state.tell_script(if is_stopped { "stopped" } else { "ended" });
    let answer = answer?;
    comm.on_first(|| print(&answer, printing))
}

/// The command line, with the program's whole path, which a batch script needs.
fn arguments() -> Result<Vec<String>> {
    let program = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let words = std::env::args_os().skip(1).map(|word| {
        word.into_string().map_err(|word| {
            Error::invalid(format!("the argument {word:?} is not UTF-8"))
                .with_help("rename the file, or name it through a symbolic link")
        })
    });
    [Ok(program.unwrap_or_else(|| "vastfft".to_owned()))].into_iter().chain(words).collect()
}

fn print(answer: &Answer, printing: Printing) -> Result<()> {
    let text = match printing {
        Printing { json: true, .. } => inert_json(&answer.report),
        Printing { quiet: true, .. } if answer.is_summary => return Ok(()),
        _ => answer.text.trim_end().to_owned(),
    };
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        // A reader that has closed the pipe, as `head` does, has all that it wanted.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot print to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// The same value, with an escape for each character that JSON would let through to steer a terminal.
fn inert_json(value: &serde_json::Value) -> String {
    let inert =
        |letter: char| if steers_terminal(letter) { format!("\\u{:04x}", letter as u32) } else { letter.into() };
    value.to_string().chars().map(inert).collect()
}

fn exit_code(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Invalid => 2,
        ErrorKind::Stopped => 75,
        _ => 1,
    }
}

fn report_panics_plainly() {
    static ONCE: Once = Once::new();
    std::panic::set_hook(Box::new(|panic| {
        ONCE.call_once(|| {
            let cause = panic.payload().downcast_ref::<&str>().copied();
            let cause = cause.or_else(|| panic.payload().downcast_ref::<String>().map(String::as_str));
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            tell(format_args!(
                "error: internal fault{place}: {}\nhelp: this is a bug in vastfft; please report it with the command",
                cause.unwrap_or("no message")
            ));
            let trace = std::backtrace::Backtrace::capture();
            if trace.status() == std::backtrace::BacktraceStatus::Captured {
                tell(trace);
            }
        });
    }));
}
