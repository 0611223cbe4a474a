//! What started this process, as far as its environment tells before MPI does.

use std::process::Command;
use std::time::Duration;

/// Where launchers say how many processes they started, most specific first.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Where they say which one this is. Not all of them give a size.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID"];

/// Longer than a launcher takes to kill a job's processes once one has failed.
const TURN: Duration = Duration::from_millis(1500);
const LAST_TURN: usize = 3;

fn number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// How many processes the launcher says it started.
pub(super) fn size() -> Option<usize> {
    number(&SIZE_VARIABLES)
}

/// Which of the launcher's processes this is.
pub(super) fn rank() -> Option<usize> {
    number(&RANK_VARIABLES).or_else(|| size().and(number(&["SLURM_PROCID"])))
}

/// Whether this process is a task of `srun` itself, and not of an `mpirun` inside an allocation.
pub(super) fn is_srun() -> bool {
    number(&["SLURM_STEP_NUM_TASKS"]).is_some() && number(&["OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"]).is_none()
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
    let mut process = std::os::unix::process::parent_id().to_string();
    // MPICH puts a proxy between the launcher and its ranks.
    for _ in 0..2 {
        let Ok(status) = std::fs::read_to_string(format!("/proc/{process}/status")) else { break };
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
        if ["mpirun", "mpiexec", "orterun", "prterun"].iter().any(|name| field("Name:").starts_with(name)) {
            let stderr = std::fs::read_link(format!("/proc/{process}/fd/2")).unwrap_or_default();
            return stderr.to_str().is_some_and(|name| name.starts_with("/dev/pts/") || name.starts_with("/dev/tty"));
        }
        if !field("Name:").starts_with("hydra") {
            break;
        }
        process = field("PPid:").to_owned();
    }
    false
}

/// The name and version of the MPI library that is linked. It need not be started.
pub fn mpi_version() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split(['\n', ',', '\0']).next().unwrap_or_default();
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}
