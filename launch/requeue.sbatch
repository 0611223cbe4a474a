#!/bin/bash
# Runs a job that is longer than the queue allows. Ahead of each time limit it stops at a checkpoint and is queued
# again, until it is done:
#
#     sbatch launch/requeue.sbatch fft huge.h5 spectrum.h5 --memory 8GiB --scratch "$SCRATCH"
#
# Streamed and out-of-core jobs have checkpoints; --dry-run tells the mode. Keep scratch on a shared file system,
# since the next run may get other nodes.
#SBATCH --job-name=vastfft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=4:00:00
# The ranks get SIGUSR1 two minutes before the limit. They finish their unit of work, and exit with 75.
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Load the MPI that vastfft was built with here, if your shell had not: module load openmpi
vastfft=${VASTFFT:-vastfft}

case $("$vastfft" --version) in
*"Open MPI"*) plugin=pmix ;;
*CRAY*) plugin=cray_shasta ;;
*) plugin=pmi2 ;;
esac

# The signal is for the ranks, and must not end this script.
trap : USR1
srun --mpi="${SLURM_MPI_TYPE:-$plugin}" --kill-on-bad-exit \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$vastfft" "$@"
status=$?

if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
