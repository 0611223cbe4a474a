/* Preloaded into a rank: appends "RANK PEER BYTES" to messages.log for each nonblocking send, in the ranks of the whole
 * job, and "alltoallv" for each such call. FILE_LIMIT limits the size of files, once MPI has made its own. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static FILE *log_file(void) {
    static FILE *file;
    if (!file) {
        file = fopen("messages.log", "a");
        setvbuf(file, NULL, _IOLBF, 0);
    }
    return file;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    int code = PMPI_Init_thread(argc, argv, required, provided);
    const char *limit = getenv("FILE_LIMIT");
    if (limit) setrlimit(RLIMIT_FSIZE, &(struct rlimit){atol(limit), atol(limit)});
    return code;
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    MPI_Group group, world;
    int rank, peer, size;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, 1, &to, world, &peer);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Type_size(type, &size);
    fprintf(log_file(), "%d %d %ld\n", rank, peer, (long)count * size);
    return PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Alltoallv(const void *out, const int counts[], const int starts[], MPI_Datatype type, void *in,
                  const int in_counts[], const int in_starts[], MPI_Datatype in_type, MPI_Comm comm) {
    fprintf(log_file(), "alltoallv\n");
    return PMPI_Alltoallv(out, counts, starts, type, in, in_counts, in_starts, in_type, comm);
}
