//! Where `mpicc` would record its library's folder in a program, as conda's and Spack's do, so do we. The command then
//! finds the MPI that it was built for, with no `LD_LIBRARY_PATH`.

use std::process::Command;

fn main() {
    // HDF5's interface changed with these versions.
    for (flag, version) in [("hdf5_1_12", "1_12_0"), ("hdf5_1_14", "1_14_0"), ("hdf5_2", "2_0_0")] {
        println!("cargo::rustc-check-cfg=cfg({flag})");
        if std::env::var_os(format!("DEP_HDF5_VERSION_{version}")).is_some() {
            println!("cargo::rustc-cfg={flag}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=MPICC");
    // The `mpi` crate takes these before any compiler.
    if ["MPI_PKG_CONFIG", "CRAY_MPICH_DIR"].iter().any(|name| std::env::var_os(name).is_some()) {
        return;
    }
    let compiler = std::env::var_os("MPICC").unwrap_or_else(|| "mpicc".into());
    let Ok(shown) = Command::new(compiler).arg("-show").output() else { return };
    let words = shell_words::split(&String::from_utf8_lossy(&shown.stdout)).unwrap_or_default();
    if words.iter().any(|word| word.starts_with("-Wl,-rpath")) {
        for folder in words.iter().filter_map(|word| word.strip_prefix("-L")) {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
        }
    }
}
