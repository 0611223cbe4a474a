//! The names of an output and of what lies beside it.

use std::path::{Path, PathBuf};

use crate::store::system::folder_of;

/// Leaves room for a prefix and a suffix within the 255 bytes of a name.
const LONGEST_STEM: usize = 200;
/// Linux follows no more symbolic links in one path.
const MOST_LINKS: usize = 40;

/// FNV-1a, for what is stored and so must not change with the compiler.
pub fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The name `.NAME.vastfft-ROLE` in the folder of `path`.
pub fn hidden_beside(path: &Path, role: &str) -> PathBuf {
    let mut stem = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if stem.len() > LONGEST_STEM {
        let hash = stable_hash(&stem);
        stem = stem.chars().take(LONGEST_STEM / 5).chain(format!("-{hash:016x}").chars()).collect();
    }
    path.with_file_name(format!(".{stem}.vastfft-{role}"))
}

/// The one name of a file, behind any symbolic links. Neither the file nor its folder need exist yet.
pub fn true_name(path: &Path) -> PathBuf {
    resolve(path, &mut 0)
}

fn resolve(path: &Path, links: &mut usize) -> PathBuf {
    if let Ok(whole) = path.canonicalize() {
        return whole;
    }
    match (path.read_link(), path.file_name()) {
        (Ok(target), _) if *links < MOST_LINKS => {
            *links += 1;
            resolve(&folder_of(path).join(target), links)
        }
        (_, Some(name)) => resolve(folder_of(path), links).join(name),
        (_, None) => path.to_owned(),
    }
}

/// What the hidden files of a dataset that is appended are named after. Those of the file itself are all jobs'.
pub fn dataset_anchor(file: &Path, dataset: &str) -> PathBuf {
    let mut name = true_name(file).into_os_string();
    name.push(format!("-{:016x}", stable_hash(dataset)));
    name.into()
}
