//! The cores and the memory that are one rank's to use: what affinity, cgroups, SLURM and `ulimit` leave it.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

use super::resident_bytes;
use crate::comm::{Comm, ranks_on_node};

/// The part of what is free that a job plans to fill. The rest is for the page cache and for other programs.
pub const USABLE: f64 = 0.9;

/// What each rank may use, unless it is told otherwise. The same on all ranks: the least that any of them has.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The cores that are the rank's alone, and at least one.
    pub threads: usize,
    /// The most bytes that the rank should have resident.
    pub memory: usize,
}

impl Limits {
    /// Collective.
    pub fn of(comm: &Comm) -> Self {
        let node = comm.node();
        let neighbours = ranks_on_node().unwrap_or(1).max(node.size());
        let groups = Cgroups::of_this_process(&|path| std::fs::read_to_string(path).ok());
        let threads = own_cores(&node, neighbours, groups.cores);
        let memory = own_memory(neighbours, groups.free_bytes);
        Self { threads: comm.smallest(threads), memory: comm.smallest(memory) }
    }
}

fn variable(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.parse().ok()
}

fn own_cores(node: &Comm, neighbours: usize, quota: Option<f64>) -> usize {
    let allowed = allowed_cores();
    let mut users = vec![0.0; node.largest(allowed.last().map_or(0, |last| last + 1))];
    allowed.iter().for_each(|&core| users[core] = 1.0);
    node.sum(&mut users);
    let mut share: f64 = allowed.iter().map(|&core| 1.0 / users[core]).sum();
    if neighbours > node.size() {
        // The cores of ranks outside the communicator are unknown, so the node is shared out evenly.
        // SAFETY: `sysconf` only reads a setting.
        let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        share = share.min(online as f64 / neighbours as f64);
    }
    let bounds = [quota.map(|cores| cores / neighbours as f64), variable("SLURM_CPUS_PER_TASK").map(|n| n as f64)];
    ((bounds.into_iter().flatten().fold(share, f64::min) + 1e-6) as usize).max(1)
}

fn allowed_cores() -> Vec<usize> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let listed = status.lines().find_map(|line| parse_core_list(line.strip_prefix("Cpus_allowed_list:")?));
    listed.unwrap_or_else(|| (0..std::thread::available_parallelism().map_or(1, usize::from)).collect())
}

/// As in `0-3,8`.
fn parse_core_list(list: &str) -> Option<Vec<usize>> {
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cores)
}

fn own_memory(neighbours: usize, cgroup_free: Option<usize>) -> usize {
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let available = entry(&meminfo, "MemAvailable:").map_or_else(half_of_all_memory, |kibibytes| kibibytes << 10);
    // What is free does not count what the rank holds already, but a cap does.
    let free = [Some(available), cgroup_free].map(|bytes| Some(bytes? / neighbours + resident_bytes()));
    let granted = [slurm_bytes(&variable).map(|bytes| bytes / neighbours), ulimit_bytes()];
    free.into_iter().chain(granted).flatten().min().map_or(usize::MAX, |bytes| (bytes as f64 * USABLE) as usize)
}

fn half_of_all_memory() -> usize {
    let system = rustix::system::sysinfo();
    system.totalram as usize * system.mem_unit as usize / 2
}

/// The allocation's memory on this node. SLURM counts in MiB, and 0 stands for all that there is.
fn slurm_bytes(variable: &dyn Fn(&str) -> Option<usize>) -> Option<usize> {
    let by_core = || variable("SLURM_MEM_PER_CPU")?.checked_mul(variable("SLURM_CPUS_ON_NODE")?);
    variable("SLURM_MEM_PER_NODE").or_else(by_core).filter(|&mebibytes| mebibytes > 0)?.checked_mul(1 << 20)
}

/// `ulimit -d` and `-v` bound mappings, of which those that exist now are mostly never resident.
fn ulimit_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bound = |(resource, mapped)| {
        let mapped = entry(&status, mapped).unwrap_or(0) << 10;
        Some((getrlimit(resource).current? as usize).saturating_sub(mapped).saturating_add(resident_bytes()))
    };
    [(Resource::Data, "VmData:"), (Resource::As, "VmSize:")].into_iter().filter_map(bound).min()
}

/// The number after `key`, in a file with a key to a line.
fn entry(text: &str, key: &str) -> Option<usize> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == key).and_then(|_| words.next()?.parse().ok())
    })
}

/// The tightest bounds of a process's cgroups and of their ancestors, in version 1 or 2.
#[derive(Debug, Default, PartialEq)]
struct Cgroups {
    cores: Option<f64>,
    /// Counts the page cache as free, since it gives way.
    free_bytes: Option<usize>,
}

impl Cgroups {
    fn of_this_process(read: &dyn Fn(&Path) -> Option<String>) -> Self {
        let mut tightest = Self::default();
        for line in read(Path::new("/proc/self/cgroup")).unwrap_or_default().lines() {
            let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let mount = Path::new("/sys/fs/cgroup").join(controllers);
            // In a container the mount is the group itself, and the folders that the path names do not exist.
            for folder in Path::new(group.trim_start_matches('/')).ancestors().map(|group| mount.join(group)) {
                let file = |name: &str| read(&folder.join(name));
                tightest.cores = [tightest.cores, Self::cores(&file)].into_iter().flatten().reduce(f64::min);
                tightest.free_bytes = [tightest.free_bytes, Self::free_bytes(&file)].into_iter().flatten().min();
            }
        }
        tightest
    }

    fn cores(file: &dyn Fn(&str) -> Option<String>) -> Option<f64> {
        let text = file("cpu.max").or_else(|| Some(file("cpu.cfs_quota_us")? + " " + &file("cpu.cfs_period_us")?))?;
        let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
        Some(numbers.next()?? as f64 / numbers.next()?? as f64)
    }

    fn free_bytes(file: &dyn Fn(&str) -> Option<String>) -> Option<usize> {
        let number = |name: &str| file(name)?.trim().parse::<usize>().ok();
        let limit = ["memory.max", "memory.high", "memory.limit_in_bytes"].into_iter().filter_map(number).min()?;
        let used = number("memory.current").or_else(|| number("memory.usage_in_bytes")).unwrap_or(0);
        let stat = file("memory.stat").unwrap_or_default();
        let cached = |key: &str| entry(&stat, &format!("total_{key}")).or_else(|| entry(&stat, key)).unwrap_or(0);
        Some(limit.saturating_sub(used.saturating_sub(cached("active_file") + cached("inactive_file"))))
    }
}

#[cfg(test)]
mod tests;
