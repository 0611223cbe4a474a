// What the test programs share.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vastfft.h>

static int rank, ranks, seed;

#define EXPECT(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d, rank %d, seed %d: not %s\nlast error: %s\n", __LINE__, rank, seed, #condition, \
                    vastfft_last_error()); \
            exit(1); \
        } \
    } while (0)
#define OK(call) EXPECT((call) == VASTFFT_OK)

static void start(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}
