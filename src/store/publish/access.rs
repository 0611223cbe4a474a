//! Who may read and write an output: as for the file that it replaces, from the moment that it is made.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

pub const OWNER_READS_AND_WRITES: u32 = 0o600;

/// The mode for a folder of a job's own. Those who may write the output may clear up after a dead job.
pub fn folder_mode(output: &Path) -> u32 {
    match output.metadata() {
        Ok(old) if old.mode() & 0o020 == 0 => 0o700,
        Ok(_) => 0o770,
        Err(_) => 0o777,
    }
}

/// Gives `new` the owner, group, access list and mode of `old`, if that exists, and the mode's bits `more` as well.
/// What cannot be given leaves `new` less open, not more.
pub fn inherit(new: &Path, old: &Path, more: u32) {
    let Ok(facts) = old.metadata() else { return };
    let set_mode = |mode| _ = fs::set_permissions(new, Permissions::from_mode(mode));
    // No one comes in while the group is one file's and its rights are the other's.
    set_mode(OWNER_READS_AND_WRITES);
    let mode = facts.mode() & 0o777 | more;
    let has_group = new.metadata().is_ok_and(|new| new.gid() == facts.gid());
    if (has_group || chown(new, None, Some(facts.gid())).is_ok()) && copy_access_list(new, old).is_ok() {
        set_mode(mode);
    } else {
        // The group's bits would now stand for other people. Everyone gets what both the group and the others had.
        let common = mode >> 3 & mode & 0o7;
        set_mode(mode & 0o700 | common << 3 | common);
    }
    // Only root may.
    _ = chown(new, Some(facts.uid()), None);
}

#[cfg(target_os = "linux")]
fn copy_access_list(new: &Path, old: &Path) -> rustix::io::Result<()> {
    use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};
    use rustix::io::Errno;
    const NAME: &str = "system.posix_acl_access";
    let mut list = vec![0; 1 << 16];
    match getxattr(old, NAME, &mut list[..]) {
        Ok(len) => setxattr(new, NAME, &list[..len], XattrFlags::empty()),
        // The folder may have given the new file a list.
        Err(Errno::NODATA) => removexattr(new, NAME).or_else(|e| if e == Errno::NODATA { Ok(()) } else { Err(e) }),
        Err(_) => Ok(()),
    }
}

#[cfg(not(target_os = "linux"))]
fn copy_access_list(_: &Path, _: &Path) -> rustix::io::Result<()> {
    Ok(())
}
