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
