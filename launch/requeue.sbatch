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
#SBATCH --hint=nomultithread
#SBATCH --mem=0
#SBATCH --time=4:00:00
# The ranks get SIGUSR2 two minutes before the limit. They finish their unit of work, and exit with 75.
#SBATCH --signal=USR2@120
#SBATCH --requeue
#SBATCH --open-mode=append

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

# vastfft writes here whether it can go on. The exit code may be that of a rank that srun has killed.
VASTFFT_STATE_FILE=$(mktemp)
export VASTFFT_STATE_FILE

# SIGTERM: a job that has missed its warning, or is preempted, is requeued before SLURM kills it. A cancelled one is not.
# shellcheck disable=SC2317,SC2329
on_sigterm() {
    interrupted=yes
    case $(scontrol show job "$SLURM_JOB_ID") in
    *JobState=COMPLETING*Reason=TimeLimit* | *JobState=COMPLETING*PreemptTime=[0-9]*)
        settled=yes
        if grep -qE 'resumable|stopped' "$VASTFFT_STATE_FILE"; then scontrol requeue "$SLURM_JOB_ID"; fi
        ;;
    *JobState=COMPLETING* | *JobState=CANCELLED*) settled=yes ;;
    esac
}
trap on_sigterm TERM
# The warnings are for the ranks.
trap '' USR1 USR2

launch "$@" &
step=$! interrupted=yes settled=
while [ "$interrupted" ]; do
    interrupted=
    wait "$step"
    status=$?
done

# 75: stopped at a checkpoint. The next run goes on from there.
if grep -q stopped "$VASTFFT_STATE_FILE"; then status=75; fi
rm -f "$VASTFFT_STATE_FILE"
if [ "$status" -eq 75 ] && [ -z "$settled" ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
