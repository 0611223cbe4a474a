#!/bin/bash
# Holds an allocation and runs the jobs of a queue folder, until it has had nothing to do for ten minutes:
#
#     sbatch launch/serve.sbatch "$SCRATCH/queue" [FLAGS OF vastfft serve]
#     vastfft submit "$SCRATCH/queue" job.toml    # on the login node, before or after
#
# All nodes and the login node must see the queue. If jobs are left at the time limit, the service is queued again.
#SBATCH --job-name=vastfft-service
#SBATCH --nodes=2
# A small job runs on one rank, so for many small jobs start a rank on every core.
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=4:00:00
# Two minutes before the limit the service takes no more jobs, and those with checkpoints stop at the next.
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

[[ " $*" == *" --idle-exit"* ]] || set -- --idle-exit 10m "$@"

# The signal is for the ranks, and must not end this script.
trap : USR1
srun --mpi="${SLURM_MPI_TYPE:-$plugin}" --kill-on-bad-exit \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$vastfft" serve "$@"
status=$?

if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
