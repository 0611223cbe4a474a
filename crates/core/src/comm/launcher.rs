//! What started this process, as far as its environment tells before MPI does.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Where an `mpirun` says how many processes it started.
const SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
/// Where launchers say which process this is, most specific first. Not all of them give a size.
const RANK_VARIABLES: [&str; 5] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID"];
/// Where they say how many they put on this node.
const NODE_RANKS_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];

const MPIRUNS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];

/// Longer than a launcher takes to kill a job's processes once one has failed.
const TURN: Duration = Duration::from_millis(1500);
const LAST_TURN: usize = 3;

fn number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// How many processes the launcher says it started.
fn size() -> Option<usize> {
    if is_srun() { number(&["PMI_SIZE", "SLURM_STEP_NUM_TASKS"]) } else { number(&SIZE_VARIABLES) }
}

/// The variable that says which of the launcher's processes this is.
fn rank_variable() -> Option<&'static str> {
    let of_srun = is_srun().then_some("SLURM_PROCID");
    RANK_VARIABLES.into_iter().chain(of_srun).find(|name| number(&[name]).is_some())
}

fn rank() -> Option<usize> {
    number(&[rank_variable()?])
}

/// Whether this process is a task of `srun` itself, and not of an `mpirun` inside an allocation.
pub(super) fn is_srun() -> bool {
    let of_mpirun = number(&["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PMI_ID"]);
    number(&["SLURM_STEP_NUM_TASKS"]).is_some() && of_mpirun.is_none()
}

/// The processes from which this one has inherited its rank.
fn ancestors_with_its_rank() -> impl Iterator<Item = PathBuf> {
    let setting = rank_variable().map(|name| format!("{name}={}", rank().unwrap_or(0)));
    ancestors().take_while(move |process| {
        let variables = fs::read(process.join("environ")).unwrap_or_default();
        let has = |setting: &String| variables.split(|&byte| byte == 0).any(|one| one == setting.as_bytes());
        // A launcher that a rank has started has that rank's variables.
        setting.as_ref().is_some_and(has) && !is_named(process, &MPIRUNS) && !is_named(process, &["hydra"])
    })
}

/// As folders of `/proc`, nearest first.
fn ancestors() -> impl Iterator<Item = PathBuf> {
    let parent = |process: &PathBuf| Some(Path::new("/proc").join(status_of(process, "PPid:")?));
    std::iter::successors(parent(&"/proc/self".into()), parent)
}

fn status_of(process: &Path, field: &str) -> Option<String> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
}

fn is_named(process: &Path, starts: &[&str]) -> bool {
    status_of(process, "Name:").is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

/// A preloaded profiler links MPI into any program. One that has started it also has its threads or shared memory.
fn has_started_mpi(process: &Path) -> bool {
    let maps = fs::read_to_string(process.join("maps")).unwrap_or_default();
    let has_threads = status_of(process, "Threads:").is_some_and(|threads| threads != "1");
    maps.contains("/libmpi") && (has_threads || maps.contains("/dev/shm/") || maps.contains("/SYSV"))
}

/// Whether a launcher has started this very process, and has given it a way to find the others.
pub fn is_launchers_child() -> bool {
    number(&RANK_VARIABLES).is_some() && ancestors_with_its_rank().next().is_none()
}

/// Whether a launcher has started this very process, as another than its first.
pub fn is_launched_after_first() -> bool {
    rank().is_some_and(|rank| rank > 0) && ancestors_with_its_rank().next().is_none()
}

/// Whether the launcher's variables are meant for another process, so that starting MPI here would abort or hang:
/// for a program that has MPI itself, or for the shell of `srun --pty`. A wrapper such as `env` or `time` is neither.
fn is_bystander() -> bool {
    let is_interactive = is_srun() && number(&["SLURM_PTY_PORT"]).is_some() && fs::File::open("/dev/tty").is_ok();
    ancestors_with_its_rank().any(|process| is_interactive || has_started_mpi(&process))
}

/// Whether this process has no others to join.
pub(super) fn is_alone() -> bool {
    // A step of one task can be part of a larger job, which only PMIx knows of.
    let may_have_more = is_srun() && rank_variable() == Some("PMIX_RANK") && is_launchers_child();
    let is_only = match size() {
        Some(size) => size == 1 && rank().unwrap_or(0) == 0 && !may_have_more,
        None => rank().is_none(),
    };
    is_only || is_bystander()
}

/// The number of processes that the launcher's variables tell of, if MPI has found fewer.
pub(super) fn expects_more_than(found: usize) -> Option<usize> {
    let least = size().unwrap_or(1).max(rank().unwrap_or(0) + 1);
    (least > found).then_some(least)
}

/// How many ranks the launcher has put on this node. A communicator may hold only some of them.
pub fn ranks_on_node() -> Option<usize> {
    let of_step = || tasks_on(&std::env::var("SLURM_STEP_TASKS_PER_NODE").ok()?, number(&["SLURM_NODEID"])?);
    if is_srun() && !is_bystander() { of_step() } else { number(&NODE_RANKS_VARIABLES) }
}

/// One node's count in a list such as `4(x3),2`.
fn tasks_on(list: &str, mut node: usize) -> Option<usize> {
    for entry in list.split(',') {
        let (tasks, nodes) = entry.trim_end_matches(')').split_once("(x").unwrap_or((entry, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}

/// The value of `srun --mpi` that the linked MPI needs.
pub fn srun_plugin() -> &'static str {
    match mpi_version() {
        name if name.contains("Open MPI") => "pmix",
        name if name.contains("CRAY") => "cray_shasta",
        _ => "pmi2",
    }
}

/// Whether the linked MPI is sure not to start under this `srun`. Open MPI then aborts, with advice to rebuild it.
pub(super) fn lacks_pmix() -> bool {
    let linked = mpi_version();
    let Some(version) = linked.strip_prefix("Open MPI v") else { return false };
    if !is_srun() || number(&["PMIX_RANK"]).is_some() {
        return false;
    }
    // Sites may build it for SLURM's or Cray's older interfaces, which leave no sign in the environment.
    let facts = Command::new("ompi_info").arg("--parsable").output().map(|facts| facts.stdout).unwrap_or_default();
    let has = |start: &str| String::from_utf8_lossy(&facts).lines().any(|line| line.starts_with(start));
    has(&format!("ompi:version:full:{version}"))
        && !["mca:pmix:s1:", "mca:pmix:s2:", "mca:pmix:cray:"].into_iter().any(has)
}

/// For a failure that the ranks cannot agree on. Later ranks wait longer, so that where many meet the same one,
/// the first says so and the launcher ends the others.
pub(super) fn wait_to_speak() {
    std::thread::sleep(TURN * rank().unwrap_or(0).min(LAST_TURN) as u32);
}

/// For a failure that every process meets, with no MPI to join them. The first says so. The others linger, since a
/// launcher may kill it as soon as one of them has ended.
pub fn speak_for_all(say: impl FnOnce()) {
    match rank() {
        None | Some(0) => say(),
        Some(_) => std::thread::sleep(2 * TURN),
    }
}

/// Whether an `mpirun` on this host passes our stderr on to a terminal.
pub fn launcher_has_terminal() -> bool {
    // MPICH puts a proxy between the launcher and its ranks.
    let above = ancestors().find(|one| !is_named(one, &["hydra"]));
    let Some(launcher) = above.filter(|process| is_named(process, &MPIRUNS)) else { return false };
    let stderr = fs::read_link(launcher.join("fd/2")).unwrap_or_default();
    stderr.to_str().is_some_and(|name| name.starts_with("/dev/pts/") || name.starts_with("/dev/tty"))
}

/// The name and version of the MPI library that is linked. It need not be started.
pub fn mpi_version() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split(['\n', ',', '\0']).next().unwrap_or_default();
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}
