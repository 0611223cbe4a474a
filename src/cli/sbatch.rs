//! A SLURM batch script for a planned job.

use super::summary::{Time, arrangement, crossed};
use crate::comm::srun_plugin;
use crate::error::{Error, Result, steers_terminal};
use crate::geometry::Bytes;
use crate::job::Outline;

const MIB: usize = 1 << 20;
/// The time asked for is the model's, this many times over, and this much for starting and for the warning signal.
const TIME_MARGIN: f64 = 3.0;
const SPARE_MINUTES: u64 = 10;
/// Few queues allow more. A job with checkpoints is requeued; one without needs all its time at once.
const LONGEST_MINUTES: u64 = 24 * 60;

/// The script that runs the command line `arguments` as it was planned. `memory` is the cap that the user gave.
pub fn script(outline: &Outline, memory: Option<usize>, arguments: &[String]) -> Result<String> {
    let folder = std::env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok());
    let folder = quoted(&folder.ok_or_else(|| Error::invalid("the current folder is gone, or its name is not UTF-8"))?);
    let (report, threads) = (&outline.report, outline.threads);

    // A cluster's MPI may take more memory than the plan assumes.
    let roomy = report.planned_bytes_per_rank + report.planned_bytes_per_rank / 20 + 64 * MIB;
    let mebibytes = match memory {
        Some(cap) => cap.div_ceil(MIB),
        None => outline.cap_bytes.map_or(roomy, |cap| roomy.min(cap)) / MIB,
    };
    let placement = match outline.nodes {
        Some(nodes) => {
            let per_node = report.ranks.div_ceil(nodes);
            let memory = mebibytes * per_node;
            format!("#SBATCH --nodes={nodes}\n#SBATCH --ntasks-per-node={per_node}\n#SBATCH --mem={memory}M")
        }
        None => format!("#SBATCH --mem-per-cpu={}M", mebibytes.div_ceil(threads)),
    };
    let mut minutes = ((outline.seconds * TIME_MARGIN / 60.0).ceil() as u64).saturating_add(SPARE_MINUTES);
    if report.checkpoints {
        minutes = minutes.min(LONGEST_MINUTES);
    }
    let command = real_run(arguments, &[("--threads", threads.to_string()), ("--memory", format!("{mebibytes}MiB"))]);

    Ok(format!(
        r#"#!/bin/bash
# Result: {shape} {dtype}, {arrangement}.
# Planned: {planned} per rank and, by a model, {time}.
# Submit with sbatch, adding your site's --account and --partition.
#SBATCH --job-name=vastfft
#SBATCH --ntasks={ranks}
#SBATCH --cpus-per-task={threads}
{placement}
#SBATCH --time={hours}:{minutes:02}:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

cd {folder} || exit
# The warning signal is for the ranks.
trap : USR1
srun --mpi={plugin} --kill-on-bad-exit --cpus-per-task={threads} \
    {command}
status=$?

# 75: stopped at a checkpoint ahead of the time limit. The next run goes on from there.
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"#,
        shape = crossed(&report.shape),
        dtype = report.dtype,
        arrangement = arrangement(report),
        planned = Bytes(report.planned_bytes_per_rank),
        time = Time(outline.seconds),
        ranks = report.ranks,
        hours = minutes / 60,
        minutes = minutes % 60,
        plugin = srun_plugin(),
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
            Some(flag @ ("--ranks" | "--ranks-per-node" | "--node-cores" | "--node-memory")) => {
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
