#!/bin/bash
# Runs one vastfft command under SLURM:
#
#     sbatch launch/job.sbatch rfft field.h5:/u spectrum.h5
#
# Options before the script's name override those below: sbatch --nodes=16 --account=NAME launch/job.sbatch ...
# `vastfft ... --dry-run --sbatch` prints a script that is sized for one job.
#SBATCH --job-name=vastfft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
# Whole nodes, with all their memory. Each rank takes its share of both.
#SBATCH --exclusive
#SBATCH --hint=nomultithread
#SBATCH --mem=0
#SBATCH --time=1:00:00

# Load the MPI that vastfft was built with here, if your shell had not: module load openmpi
vastfft=${VASTFFT:-vastfft}

case $("$vastfft" --version) in
*"Open MPI"*) plugin=pmix ;;
*CRAY*) plugin=cray_shasta ;;
*) plugin=pmi2 ;;
esac
# With the wrong MPI plugin the tasks do not find each other. The site's default is taken if a trial shows that it works.
default=$(scontrol show config | sed -n 's/^MpiDefault *= *//p')
if [ -n "${SLURM_MPI_TYPE:-}" ]; then
    plugin=$SLURM_MPI_TYPE
elif [[ $default =~ ^[a-z] && $default != none && $default != "$plugin" ]] &&
    timeout 120 srun --mpi="$default" --kill-on-bad-exit "$vastfft" bench 64x64 --dtype complex64 &>/dev/null; then
    plugin=$default
fi

# Unless told otherwise, the tasks share out the cores of the smallest node. SLURM may count hardware threads.
cores=$(tr , '\n' <<<"${SLURM_JOB_CPUS_PER_NODE:-${SLURM_CPUS_ON_NODE:-1}}" | sed 's/(.*//' | sort -n | head -1)
tasks=$(tr , '\n' <<<"${SLURM_TASKS_PER_NODE:-${SLURM_NTASKS_PER_NODE:-$cores}}" | sed 's/(.*//' | sort -n | tail -1)
whole=$(lscpu --parse=core | grep -v '^#' | sort -u | wc -l) siblings=$(lscpu --parse=core | grep -cx 0)
if ((cores > whole && siblings > 1)); then cores=$((cores / siblings)); fi
cores=${SLURM_CPUS_PER_TASK:-$((cores > tasks ? cores / tasks : 1))}

# Without --kill-on-bad-exit, the other tasks would wait for a dead one until the time limit.
launch() {
    exec srun --mpi="$plugin" --kill-on-bad-exit --hint=nomultithread --cpus-per-task="$cores" "$vastfft" "$@"
}
launch "$@"
