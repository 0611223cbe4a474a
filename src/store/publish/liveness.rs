//! Telling a living process from a dead one, with no locks: a cluster's may be local to a node, or fail.
//!
//! On the process's own host the system knows. Any other host goes by a heartbeat, which is the time of a file.
//! A stalled process must be given long to beat again, but one whose SLURM job is over need not be waited for.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use xxhash_rust::xxh3::xxh3_64;

const BEAT: Duration = Duration::from_secs(2);
/// A heartbeat that has been silent for this long has ended. One node of Lustre may take 15 minutes to recover.
pub const TERM: Duration = Duration::from_secs(16 * 60);
/// After this long it is missed.
pub const MISSED: Duration = Duration::from_secs(20);
/// A file system that has stalled shows every heartbeat as old. So the silence must also be watched for this long.
const LEAST_WATCH: Duration = Duration::from_secs(7);
const LOOK: Duration = Duration::from_millis(250);

/// A name that no other process will choose.
pub fn unique_name() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// Tells this boot of this machine from all others, where a host's name may not. Empty if unknown.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// The same for those processes that see each other's ids.
fn host() -> String {
    let (system, namespace) = (rustix::system::uname(), fs::read_link("/proc/self/ns/pid").unwrap_or_default());
    let facts = format!("{} {} {}", boot_id(), system.nodename().to_string_lossy(), namespace.display());
    format!("{:016x}", xxh3_64(facts.as_bytes()))
}

/// Whether a process has ended but is not yet reaped, and the tick of its start. See `proc_pid_stat(5)`.
fn process_facts(process: &str) -> Option<(bool, String)> {
    let text = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, threads, start) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
    Some((state == "Z" && threads == "1", start.to_owned()))
}

/// The same for the processes whose SLURM jobs `squeue` lists here; and this one's job, and its count of restarts.
fn slurm_job() -> Option<(String, u64, u64)> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let owner = format!("{} {}", variable("SLURM_CLUSTER_NAME"), rustix::process::getuid().as_raw());
    let (job, restarts) =
        (variable("SLURM_JOB_ID").parse().ok()?, variable("SLURM_RESTART_COUNT").parse().unwrap_or(0));
    Some((format!("{:08x}", xxh3_64(owner.as_bytes()) as u32), job, restarts))
}

/// Whether the process belonged to an earlier run of this SLURM job, or to a job that has ended.
fn has_lost_its_allocation(process: &str) -> Option<bool> {
    let (cluster, own_job, own_restarts) = slurm_job()?;
    let (job, restarts) = process.split('-').nth(3)?.strip_prefix(&cluster)?.strip_prefix('.')?.split_once('.')?;
    if job == own_job.to_string() {
        return Some(restarts.parse::<u64>().ok()? < own_restarts);
    }
    let listed = Command::new("squeue").args(["--all", "--me", "--noheader", "--format=%A"]).output().ok()?;
    let jobs = String::from_utf8_lossy(&listed.stdout);
    let is_listed = |job: &str| jobs.lines().any(|line| line.trim() == job);
    // A list without this process's own job is not the whole one.
    Some(is_listed(&own_job.to_string()) && !is_listed(job))
}

/// `HOST-ID-START-JOB`. The start tells it from a later process with the same id.
pub fn this_process() -> String {
    let id = std::process::id().to_string();
    let job = slurm_job().map(|(cluster, job, restarts)| format!("{cluster}.{job}.{restarts}"));
    format!("{}-{id}-{}-{}", host(), process_facts(&id).unwrap_or_default().1, job.unwrap_or_default())
}

/// Of a name that begins with what [`this_process`] gave. Nothing, if that was on another host.
pub fn is_alive(process: &str) -> Option<bool> {
    let mut parts = process.strip_prefix(&host())?.split('-').skip(1);
    let (id, start) = (parts.next()?, parts.next()?);
    let is_gone = test_kill_process(Pid::from_raw(id.parse::<u32>().ok()?.try_into().ok()?)?) == Err(Errno::SRCH);
    Some(!is_gone && process_facts(id).is_none_or(|(has_ended, started)| !has_ended && started == start))
}

/// Sets the time by the file system's own clock.
fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(utimensat(CWD, path, &Timestamps { last_access: now, last_modification: now }, AtFlags::empty())?)
}

fn last_beat(path: &Path) -> io::Result<SystemTime> {
    // Opening makes NFS ask the server afresh.
    File::open(path).map_or_else(|_| path.metadata(), |file| file.metadata())?.modified()
}

/// Touches a file or a folder now and then, until it is dropped.
pub struct Heartbeat(Option<(Sender<()>, JoinHandle<()>)>);

impl Heartbeat {
    pub fn start(path: PathBuf) -> io::Result<Self> {
        let (sender, ending) = mpsc::channel();
        let thread = thread::Builder::new().stack_size(128 << 10).spawn(move || {
            while ending.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                _ = touch(&path);
            }
        })?;
        Ok(Self(Some((sender, thread))))
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

/// How long a heartbeat has been silent. This host's clock may be wrong, so the file system's is asked.
fn silence(path: &Path) -> io::Result<Duration> {
    let clock = path.parent().unwrap_or(path);
    let now = touch(clock).and_then(|()| last_beat(clock)).unwrap_or_else(|_| SystemTime::now());
    Ok(now.duration_since(last_beat(path)?).unwrap_or_default())
}

/// Whether a heartbeat has been silent for longer than a living process's is, unless it is stalled.
pub fn is_missed(path: &Path) -> bool {
    last_beat(path).is_ok_and(|beat| beat.elapsed().is_ok_and(|age| age > MISSED))
}

/// How much longer the heartbeat of a process must stay silent to have ended.
fn term_left(path: &Path, process: &str) -> io::Result<Duration> {
    if has_lost_its_allocation(process) == Some(true) {
        return Ok(Duration::ZERO);
    }
    Ok(TERM.saturating_sub(silence(path)?))
}

/// Whether the heartbeat of a process has ended. It answers at once unless the term is over.
pub fn has_lapsed(path: &Path, process: &str) -> bool {
    is_missed(path)
        && term_left(path, process).is_ok_and(|left| left.is_zero())
        && outwait(path, process).unwrap_or(false)
}

/// Waits for the next beat, or for the end of the term. Returns whether the heartbeat has ended.
pub fn outwait(path: &Path, process: &str) -> io::Result<bool> {
    let (beat, watch) = (last_beat(path)?, term_left(path, process)?.max(LEAST_WATCH));
    // Looks are counted, not seconds, so that a stall of any length counts as one.
    for _ in 0..watch.as_millis() / LOOK.as_millis() {
        thread::sleep(LOOK);
        if last_beat(path)? != beat {
            return Ok(false);
        }
    }
    Ok(true)
}
