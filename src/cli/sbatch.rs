//! A SLURM batch script for a planned job.

use super::Call;
use super::summary::{Time, arrangement, crossed};
use crate::comm::srun_plugin;
use crate::error::{Error, Result, steers_terminal};
use crate::geometry::Bytes;
use crate::job::{Event, Outline};

const MIB: usize = 1 << 20;
/// A cluster's MPI may take this much more in each rank than a plan assumes, and differently at each start.
const MPI_MIB: usize = 512;
/// What a job's cgroup counts on each node beside the ranks: `slurmstepd`, and some pages of the files.
const NODE_MIB: usize = 256;
/// The time asked for is the model's, this many times over, and this much for starting and for the warning signal.
const TIME_MARGIN: f64 = 3.0;
const SPARE_MINUTES: u64 = 10;
/// Few queues allow more. A job with checkpoints is requeued; one without needs all its time at once.
const LONGEST_MINUTES: u64 = 24 * 60;
const LEAST_WARNING_SECONDS: u64 = 120;
/// SLURM takes no more.
const MOST_WARNING_SECONDS: u64 = 65535;

/// What the user gave.
pub struct ScriptLimits {
    /// The cap on each rank.
    pub memory: Option<usize>,
    pub node_memory: Option<usize>,
    pub minutes: Option<u64>,
}

/// A time limit in any of SLURM's forms, which rounds seconds up.
pub fn minutes(text: &str) -> Result<u64, &'static str> {
    let numbers = text.trim().split(['-', ':']).map(|number| number.parse::<u32>().map(u64::from));
    let has_days = text.split(':').next().is_some_and(|first| first.contains('-'));
    let (days, hours, minutes, seconds) = match (has_days, text.matches('-').count(), &numbers.collect::<Vec<_>>()[..])
    {
        (false, 0, &[Ok(minutes)]) => (0, 0, minutes, 0),
        (false, 0, &[Ok(minutes), Ok(seconds)]) => (0, 0, minutes, seconds),
        (false, 0, &[Ok(hours), Ok(minutes), Ok(seconds)]) => (0, hours, minutes, seconds),
        (true, 1, &[Ok(days), Ok(hours)]) => (days, hours, 0, 0),
        (true, 1, &[Ok(days), Ok(hours), Ok(minutes)]) => (days, hours, minutes, 0),
        (true, 1, &[Ok(days), Ok(hours), Ok(minutes), Ok(seconds)]) => (days, hours, minutes, seconds),
        _ => (0, 0, 0, 0),
    };
    match (days * 24 + hours) * 60 + minutes + seconds.div_ceil(60) {
        0 => Err("expected a time as SLURM writes it: minutes, hours:minutes:seconds or days-hours"),
        limit => Ok(limit),
    }
}

fn clock(minutes: u64) -> String {
    format!("{}:{:02}:00", minutes / 60, minutes % 60)
}

/// The script's limit. A job that cannot resume is refused one that it is not expected to keep.
fn time_limit(outline: &Outline, given: Option<u64>, tell: &mut dyn FnMut(&str)) -> Result<u64> {
    let safe = ((outline.seconds * TIME_MARGIN / 60.0).ceil() as u64).saturating_add(SPARE_MINUTES);
    if outline.report.checkpoints {
        return Ok(given.unwrap_or(safe.min(LONGEST_MINUTES)));
    }
    let facts =
        format!("the job has no checkpoints, so it cannot resume, and by a model it takes {}", Time(outline.seconds));
    match given {
        Some(limit) if outline.seconds > 60.0 * limit as f64 => {
            return Err(Error::invalid(format!("{facts}: that is over the time limit of {}", clock(limit)))
                .with_remedy("time", clock(safe), "")
                .with_help("plan for more ranks, or for a memory cap under which the job spills and has checkpoints"));
        }
        Some(limit) if outline.seconds * TIME_MARGIN > 60.0 * limit as f64 => {
            tell(&format!("{facts}: the time limit of {} leaves little margin", clock(limit)));
        }
        None if safe > LONGEST_MINUTES => tell(&format!("{facts}: few queues allow its time limit of {}", clock(safe))),
        _ => {}
    }
    Ok(given.unwrap_or(safe))
}

/// Each rank's cap in MiB, and the lines that ask for the ranks' places and memory.
fn placement(outline: &Outline, limits: &ScriptLimits) -> (usize, String) {
    let planned = outline.report.planned_bytes_per_rank.div_ceil(MIB);
    let roomy = planned + planned / 20 + MPI_MIB;
    let given = limits.memory.map(|cap| cap.div_ceil(MIB));
    // A plan that fills this machine's default cap would be another plan under a larger one.
    let cap = given.unwrap_or(outline.cap_bytes.map_or(roomy, |cap| roomy.min(cap / MIB)));
    let Some(nodes) = outline.nodes else {
        return (cap, format!("#SBATCH --mem-per-cpu={}M", (cap + NODE_MIB).div_ceil(outline.threads)));
    };
    let per_node = outline.report.ranks.div_ceil(nodes);
    let (cap, memory) = match limits.node_memory.map(|bytes| bytes / MIB) {
        None => (cap, cap * per_node + NODE_MIB),
        Some(node_memory) => {
            // SLURM offers less than a node has.
            let (offered, beside) = (node_memory - node_memory / 25, NODE_MIB.min(node_memory / 25));
            let cap = given.unwrap_or(roomy.min((offered - beside) / per_node).max(planned));
            (cap, (cap * per_node + beside).min(offered.max(cap * per_node)))
        }
    };
    (cap, format!("#SBATCH --nodes={nodes}\n#SBATCH --ntasks-per-node={per_node}\n#SBATCH --mem={memory}M"))
}

/// The script that runs the call's command line as it was planned.
pub fn script(outline: &Outline, limits: ScriptLimits, mut call: Call<'_, '_>) -> Result<String> {
    let folder = std::env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok());
    let folder = quoted(&folder.ok_or_else(|| Error::invalid("the current folder is gone, or its name is not UTF-8"))?);
    let (report, threads) = (&outline.report, outline.threads);
    let (cap, placement) = placement(outline, &limits);
    let mut tell = |note: &str| call.control.on_event.iter_mut().for_each(|hear| hear(Event::Note(note)));
    let minutes = time_limit(outline, limits.minutes, &mut tell)?;
    // The round that is under way must end, and a long job has long rounds.
    let seconds = minutes.saturating_mul(60);
    let warning = (seconds / 50).clamp(LEAST_WARNING_SECONDS, MOST_WARNING_SECONDS).min(seconds / 3);
    let command = real_run(call.arguments, &[("--threads", threads.to_string()), ("--memory", format!("{cap}MiB"))]);

    Ok(format!(
        r#"#!/bin/bash
# Result: {shape} {dtype}, {arrangement}.
# Planned: {planned} per rank and, by a model, {time}.
# Submit with sbatch, adding your site's --account and --partition.
#SBATCH --job-name=vastfft
#SBATCH --ntasks={ranks}
#SBATCH --cpus-per-task={threads}
#SBATCH --hint=nomultithread
{placement}
#SBATCH --time={limit}
#SBATCH --signal=USR2@{warning}
#SBATCH --requeue
#SBATCH --open-mode=append

cd {folder} || exit
set -- \
    {command}
vastfft=$1 plugin={plugin}

{choose_plugin}
# srun does not inherit the CPUs of a task, which SLURM may have raised to cover its memory.
launch() {{
    exec srun --mpi="$plugin" --kill-on-bad-exit --hint=nomultithread --cpus-per-task="${{SLURM_CPUS_PER_TASK:-{threads}}}" "$@"
}}

{run_and_requeue}"#,
        shape = crossed(&report.shape),
        dtype = report.dtype,
        arrangement = arrangement(report),
        planned = Bytes(report.planned_bytes_per_rank),
        time = Time(outline.seconds),
        ranks = report.ranks,
        limit = clock(minutes),
        plugin = quoted(&std::env::var("SLURM_MPI_TYPE").unwrap_or_else(|_| srun_plugin().to_owned())),
        choose_plugin = include_str!("plugin.sh"),
        run_and_requeue = include_str!("requeue.sh"),
    ))
}

/// The command line without the flags of a dry run, and with each of `defaults` that it does not set itself.
fn real_run(arguments: &[String], defaults: &[(&str, String)]) -> String {
    let (flagged, literal) =
        arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    let mut kept = Vec::new();
    let mut words = flagged.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word.split('=').next() {
            Some("--dry-run" | "--sbatch" | "--json") => {}
            Some(flag @ ("--ranks" | "--ranks-per-node" | "--time" | "--node-cores" | "--node-memory")) => {
                if flag == word {
                    words.next();
                }
            }
            _ => kept.push(word),
        }
    }
    for (flag, value) in defaults {
        if kept.iter().all(|word| word.split('=').next() != Some(flag)) {
            kept.extend([flag, value.as_str()]);
        }
    }
    kept.extend(literal.iter().map(String::as_str));
    kept.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// One word for bash, on one line: sbatch reads a script by lines, and refuses one that has a carriage return.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,=+@".contains(&byte)) {
        return word.to_owned();
    }
    let mut text = String::from("'");
    for character in word.chars() {
        match character {
            '\'' => text.push_str(r"'\''"),
            _ if steers_terminal(character) => {
                text.extend(character.to_string().bytes().map(|byte| format!(r"'$'\x{byte:02x}''")));
            }
            _ => text.push(character),
        }
    }
    text + "'"
}
