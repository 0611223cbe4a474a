//! What the process really uses.

/// The most memory that this process has had resident, or 0 where the system does not say.
///
/// Read from `/proc`, since `getrusage` carries the peak of the launcher that forked the process.
pub fn peak_resident_bytes() -> usize {
    status_bytes("VmHWM:")
}

/// Makes the peak start again from what is resident now, where the system allows it.
pub fn forget_peak() {
    _ = std::fs::write("/proc/self/clear_refs", "5");
}

/// The memory that this process has resident now, or 0 where the system does not say.
pub fn resident_bytes() -> usize {
    status_bytes("VmRSS:")
}

/// Hands back to the system what the heap keeps of freed allocations, which would stay resident.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call changes no live allocation.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn status_bytes(key: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0usize) * 1024
}
