//! The sizes of the processor's caches. They decide how work is cut and ordered, and never a line's arithmetic.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// One core's caches, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caches {
    /// The first level, and the second.
    pub nearest: usize,
    pub own: usize,
    /// Its part of the level that cores share.
    pub shared: usize,
}

impl Caches {
    /// Those of a common server.
    pub const COMMON: Self = Self { nearest: 32 * KIB, own: MIB, shared: 4 * MIB };

    /// Those of this computer, as far as Linux tells them.
    pub fn here() -> Self {
        static HERE: OnceLock<Caches> = OnceLock::new();
        *HERE.get_or_init(|| Self::read(Path::new("/sys/devices/system/cpu/cpu0/cache")))
    }

    /// A virtual machine may be told of caches that it shares with others, so sizes are kept near the common ones.
    fn read(folder: &Path) -> Self {
        let levels: Vec<_> =
            (0..8).filter_map(|index| CacheLevel::read(&folder.join(format!("index{index}")))).collect();
        let level = |number: usize| levels.iter().find(|level| level.number == number);
        let threads_in_core = level(1).map_or(1, |first| first.threads);
        let for_core = |number: usize, common: usize| {
            level(number).map_or(common, |level| level.bytes * threads_in_core / level.threads)
        };
        Self {
            nearest: for_core(1, Self::COMMON.nearest).clamp(16 * KIB, 128 * KIB),
            own: for_core(2, Self::COMMON.own).clamp(512 * KIB, 2 * MIB),
            shared: for_core(3, Self::COMMON.shared).clamp(2 * MIB, 4 * MIB),
        }
    }
}

struct CacheLevel {
    number: usize,
    bytes: usize,
    /// The hardware threads that share it.
    threads: usize,
}

impl CacheLevel {
    /// Unless it holds only instructions.
    fn read(folder: &Path) -> Option<Self> {
        let field = |name: &str| Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned());
        if field("type")? == "Instruction" {
            return None;
        }
        let threads: u32 =
            field("shared_cpu_map")?.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        let kib: u32 = field("size")?.strip_suffix('K')?.parse().ok()?;
        Some(Self {
            number: field("level")?.parse().ok()?,
            bytes: kib as usize * KIB,
            threads: threads.max(1) as usize,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_gets_its_part_of_each_level_and_common_sizes_for_those_untold() {
        let folder = std::env::temp_dir().join(format!("vastfft-caches-{}", std::process::id()));
        assert_eq!(Caches::read(&folder), Caches::COMMON);
        let levels = [
            ["1", "Instruction", "64K", "00000001,00000001"],
            ["1", "Data", "48K", "00000001,00000001"],
            ["2", "Unified", "1280K", "00000001,00000001"],
            ["3", "Unified", "36864K", "00000fff,00000fff"],
        ];
        for (index, values) in levels.iter().enumerate() {
            let level = folder.join(format!("index{index}"));
            fs::create_dir_all(&level).unwrap();
            for (name, value) in ["level", "type", "size", "shared_cpu_map"].iter().zip(values) {
                fs::write(level.join(name), format!("{value}\n")).unwrap();
            }
        }
        assert_eq!(Caches::read(&folder), Caches { nearest: 48 * KIB, own: 1280 * KIB, shared: 3 * MIB });
        fs::remove_dir_all(folder).unwrap();
    }
}
