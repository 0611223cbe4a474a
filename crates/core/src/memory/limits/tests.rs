use super::*;
use crate::comm::on_threads;

fn cgroups(files: &[(&str, &str)]) -> Cgroups {
    Cgroups::of_this_process(&|path| files.iter().find(|file| Path::new(file.0) == path).map(|file| file.1.to_owned()))
}

#[test]
fn an_ancestor_bounds_a_version_2_group_and_its_page_cache_is_free() {
    let found = cgroups(&[
        ("/proc/self/cgroup", "0::/slurm/job_7/task_0\n"),
        ("/sys/fs/cgroup/slurm/job_7/task_0/memory.max", "max\n"),
        ("/sys/fs/cgroup/slurm/job_7/task_0/cpu.max", "max 100000\n"),
        ("/sys/fs/cgroup/slurm/job_7/memory.max", "1000\n"),
        ("/sys/fs/cgroup/slurm/job_7/memory.current", "700\n"),
        ("/sys/fs/cgroup/slurm/job_7/memory.stat", "anon 200\ninactive_file 400\nactive_file 100\n"),
        ("/sys/fs/cgroup/slurm/cpu.max", "250000 100000\n"),
    ]);
    assert_eq!(found, Cgroups { cores: Some(2.5), free_bytes: Some(800) });
}

#[test]
fn a_container_sees_its_version_1_group_at_the_mount() {
    let found = cgroups(&[
        ("/proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n"),
        ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"),
        ("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1100\n"),
        ("/sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 100\n"),
        ("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"),
        ("/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
    ]);
    assert_eq!(found, Cgroups { cores: None, free_bytes: Some(3096) });
}

#[test]
fn slurm_grants_memory_by_node_or_by_core() {
    let granted =
        |set: &[(&str, usize)]| slurm_bytes(&|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1));
    assert_eq!(granted(&[("SLURM_MEM_PER_NODE", 2048)]), Some(2 << 30));
    assert_eq!(granted(&[("SLURM_MEM_PER_CPU", 512), ("SLURM_CPUS_ON_NODE", 6)]), Some(3 << 30));
    assert_eq!(granted(&[("SLURM_MEM_PER_NODE", 0)]), None);
}

#[test]
fn core_lists_have_ranges_and_single_cores() {
    assert_eq!(parse_core_list("\t0-2,8\n"), Some(vec![0, 1, 2, 8]));
}

#[test]
fn the_ranks_of_a_node_share_its_cores_and_its_memory() {
    let [alone, shared] = [1, 8].map(|ranks| on_threads(ranks, None, |comm| Limits::of(&comm))[0]);
    assert_eq!(shared.threads, (alone.threads / 8).max(1));
    assert!(shared.memory < alone.memory / 2, "{shared:?} of {alone:?}");
}
