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
#SBATCH --mem=0
#SBATCH --time=1:00:00

# Load the MPI that vastfft was built with here, if your shell had not: module load openmpi
vastfft=${VASTFFT:-vastfft}

# With the wrong plugin, the tasks do not find each other.
case $("$vastfft" --version) in
*"Open MPI"*) plugin=pmix ;;
*CRAY*) plugin=cray_shasta ;;
*) plugin=pmi2 ;;
esac

# Without --kill-on-bad-exit, the other tasks would wait for a dead one until the time limit.
exec srun --mpi="${SLURM_MPI_TYPE:-$plugin}" --kill-on-bad-exit \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$vastfft" "$@"
