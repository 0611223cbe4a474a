# With the wrong MPI plugin the tasks do not find each other. The site's default is taken if a trial shows that it works.
default=$(scontrol show config | sed -n 's/^MpiDefault *= *//p')
if [ -n "${SLURM_MPI_TYPE:-}" ]; then
    plugin=$SLURM_MPI_TYPE
elif [[ $default =~ ^[a-z] && $default != none && $default != "$plugin" ]] &&
    timeout 120 srun --mpi="$default" --kill-on-bad-exit "$vastfft" bench 64x64 --dtype complex64 &>/dev/null; then
    plugin=$default
fi
