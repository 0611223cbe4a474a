# shellcheck shell=bash
# Sourced by the scripts of launch/: finds what they need, and installs what is missing.
# The compiler and Open MPI come from the system's packages. All else goes in .tools/ and needs no rights.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
target=${CARGO_TARGET_DIR:-$root/target}
[[ $target == /* ]] || target=$root/$target

say() { printf '== %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

fail() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 2
}

# at_least WANTED FOUND
at_least() { [[ -n $2 ]] && printf '%s\n' "$1" "$2" | sort --version-sort --check=quiet; }
version_of() { "$1" --version 2>/dev/null | grep -m 1 -oE '[0-9]+\.[0-9]+(\.[0-9]+)?' | sed -n 1p || true; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif [[ -t 0 ]]; then
        has sudo && sudo "$@"
    else
        has sudo && sudo --non-interactive "$@" 2>/dev/null
    fi
}

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@" >/dev/null; }

# Whether this machine has what a Debian package gives, be it from a module, conda or another distribution.
is_present() {
    case $1 in
    build-essential) has cc && has make ;;
    libopenmpi-dev) has "${MPICC:-mpicc}" || [[ -n ${MPI_PKG_CONFIG:-}${CRAY_MPICH_DIR:-} ]] ;;
    openmpi-bin) has mpirun ;;
    libclang-dev)
        [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' || compgen -G '/usr/lib*/libclang.so*'
        ;;
    zlib1g-dev) cc -E -x c - <<<'#include <zlib.h>' ;;
    python3-venv) python3 -c 'import ensurepip, venv' ;;
    python3-dev) python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
    iproute2) PATH=$PATH:/usr/sbin:/sbin has tc ;;
    openssh-client) has ssh ;;
    hdf5-tools) has h5dump ;;
    *) has "$1" || [[ $(dpkg-query -W -f '${db:Status-Status}' "$1") == installed ]] ;;
    esac >/dev/null 2>&1
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
    local package missing=()
    for package; do is_present "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    has apt-get || fail "this machine lacks what Debian calls ${missing[*]}" "install the same; see docs/clusters.md"
    say "installing ${missing[*]}"
    # One source that is down fails the update, and need not stop the install.
    apt_get update || true
    apt_get install -y --no-install-recommends "${missing[@]}" ||
        fail "cannot install ${missing[*]}" \
            "as root, run: apt-get update && apt-get install ${missing[*]}; without root, see docs/clusters.md"
}

# need_python PIP_ARGUMENT...: installs into the environment of .tools/, and puts that first on the path.
need_python() {
    need_packages python3-venv
    [[ -x $tools/python/bin/pip ]] || python3 -m venv --clear "$tools/python"
    [[ :$PATH == :$tools/python/bin:* ]] || export VIRTUAL_ENV=$tools/python PATH=$tools/python/bin:$PATH
    pip install --quiet --disable-pip-version-check "$@"
}

need_rust() {
    local wanted
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
    has cargo || PATH=$PATH:$HOME/.cargo/bin
    at_least "$wanted" "$(version_of rustc)" && return
    export RUSTUP_HOME=$tools/rustup CARGO_HOME=$tools/cargo PATH=$tools/cargo/bin:$PATH
    at_least "$wanted" "$(version_of rustc)" && return
    need_packages curl ca-certificates
    say "installing Rust in $tools"
    curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs |
        sh -s -- -y --quiet --no-modify-path --profile minimal --component clippy,rustfmt >/dev/null ||
        fail "cannot install Rust" "put Rust $wanted or later on the path"
    hash -r
}

# need_build_tools [DEBIAN_PACKAGE...]: all that cargo needs to build the command, and these packages with it.
need_build_tools() {
    local has_cmake=true packages=(build-essential pkg-config libclang-dev zlib1g-dev libopenmpi-dev)
    # The bundled HDF5 needs a newer CMake than Debian 12's.
    at_least 3.26 "$(version_of cmake)" || has_cmake=false packages+=(python3-venv)
    need_packages "${packages[@]}" "$@"
    $has_cmake || need_python 'cmake>=3.26'
    need_rust
}

# Cargo does not notice a change of MPI. This removes what was built for another than mpicc's.
forget_other_mpi() {
    local shown linked
    shown=$("${MPICC:-mpicc}" -show 2>/dev/null || true)
    linked=$(cat "$target"/release/build/mpi-sys-*/output 2>/dev/null |
        sed -n '/mpi-sys-/d; s/^cargo:rustc-link-search=native=/-L/p; s/^cargo:rustc-link-lib=\([^=]*\)$/-l\1/p' || true)
    [[ -n $linked ]] || return 0
    if grep -qvxF -f <(xargs printf '%s\n' <<<"$shown") <<<"$linked"; then
        # Our own build scripts record the library's folder.
        rm -rf "$target"/release/{build,.fingerprint}/{mpi-sys,vastfft}-*
    fi
}

# Lets mpirun start more ranks than there are cores, as root too, and on a machine that has no ssh.
allow_mpirun() {
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    has ssh || export OMPI_MCA_plm_rsh_agent=false PRTE_MCA_plm_ssh_agent=false
}

# unpack NAME DEBIAN_PACKAGE...: lays the packages, and those that they lack here, out in .tools/NAME.
# Installing them would start daemons, and could change which MPI is the machine's default.
unpack() (
    folder=$tools/$1
    shift
    [[ -d $folder ]] && exit
    has apt-get || exit
    say "unpacking $* in $folder"
    rm -rf "$folder.partial" && mkdir -p "$folder.partial" && cd "$folder.partial" || exit
    download() {
        local lacking
        mapfile -t lacking < <(apt-get install -s --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }')
        apt-get -qq -o APT::Sandbox::User=root download "$@" "${lacking[@]}"
    }
    download "$@" 2>/dev/null || { apt_get update || true; download "$@"; } || exit
    for package in ./*.deb; do dpkg-deb --extract "$package" . && rm "$package" || exit; done
    mv "$folder.partial" "$folder"
)

# Gives .tools/mpich/bin an mpicc, an mpifort and an mpirun.
need_mpich() {
    unpack mpich mpich libmpich-dev libmpich12 || return
    local folder=$tools/mpich machine
    machine=$(cc -print-multiarch)
    mkdir -p "$folder/bin"
    # wrapper NAME COMPILER LIBRARIES
    wrapper() {
        cat >"$folder/bin/$1" <<SCRIPT
#!/bin/bash
headers=${folder@Q}/usr/include/$machine/mpich libraries=${folder@Q}/usr/lib/$machine
linking=(-L"\$libraries" -Wl,-rpath,"\$libraries" $3)
[[ \$1 == -show ]] || exec $2 -I"\$headers" "\$@" "\${linking[@]}"
printf '%q ' $2 -I"\$headers" "\${linking[@]}" | sed 's/\\\\,/,/g'
SCRIPT
    }
    wrapper mpicc cc -lmpich
    wrapper mpifort gfortran '-lmpichfort -lmpich'
    cat >"$folder/bin/mpirun" <<SCRIPT
#!/bin/bash
LD_LIBRARY_PATH=${folder@Q}/usr/lib/$machine exec ${folder@Q}/usr/bin/mpiexec.hydra "\$@"
SCRIPT
    chmod +x "$folder"/bin/*
}

# Debian 12 has a cbindgen that is new enough under another name.
need_cbindgen() {
    at_least 0.28 "$(version_of cbindgen)" && return
    unpack cbindgen cbindgen-web 2>/dev/null || unpack cbindgen cbindgen
    PATH=$tools/cbindgen/usr/bin:$PATH
    at_least 0.28 "$(version_of cbindgen)" || fail "cannot find cbindgen 0.28 or later" "run: cargo install cbindgen"
}

need_slurm() { unpack slurm slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge; }
