// On 3 ranks: each bad call gives every rank its code and message, and the ranks can go on.
#include <pthread.h>

#include "expect.h"

#define FAILS(code, words, call) EXPECT((call) == (code) && strstr(vastfft_last_error(), words))
#define INVALID(words, call) FAILS(VASTFFT_ERROR_INVALID, words, call)
// The second value on rank 1, and the first on the others.
#define BUT_ON_ONE(good, bad) (rank == 1 ? (bad) : (good))

static const int64_t shape[] = {6, 4};
static double signal[6 * 4], spectrum[6 * 3 * 2];
static vastfft_plan *plan;
static vastfft_reshape *reshape;

static vastfft_status create(const vastfft_box *box, const void *options) {
    vastfft_plan_destroy(plan);
    vastfft_status status = vastfft_plan_create(MPI_COMM_WORLD, 2, shape, VASTFFT_FLOAT64, box, NULL, options, &plan);
    EXPECT((plan != NULL) == (status == VASTFFT_OK));
    return status;
}
#define WITH(...) create(NULL, &(vastfft_options){.size = sizeof(vastfft_options), __VA_ARGS__})
#define ROWS(first, end) (&(vastfft_box){{first, 0}, {end, 4}})
#define MINE ROWS(2 * rank, 2 * rank + 2)

static void bad_arrays(MPI_Comm world) {
    const int64_t empty[] = {6, 0}, huge[] = {INT64_MAX, INT64_MAX}, other[] = {6, 5};
    INVALID("on rank 1: the shape is a null", vastfft_plan_create(world, 2, BUT_ON_ONE(shape, NULL), VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("on rank 1: the place", vastfft_plan_create(world, 2, shape, VASTFFT_FLOAT64, 0, 0, 0, BUT_ON_ONE(&plan, NULL)));
    INVALID("1 to 16 axes, not 17", vastfft_plan_create(world, BUT_ON_ONE(2, 17), shape, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("1 to 16 axes, not -1", vastfft_plan_create(world, -1, shape, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("axis 1 has length 0", vastfft_plan_create(world, 2, empty, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("axis 0: its length", vastfft_plan_create(world, 2, huge, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("9 is not a type", vastfft_plan_create(world, 2, shape, 9, 0, 0, 0, &plan));
    INVALID("different arguments", vastfft_plan_create(world, 2, BUT_ON_ONE(shape, other), VASTFFT_FLOAT64, 0, 0, 0, &plan));
    INVALID("communicator is null", vastfft_plan_create(MPI_COMM_NULL, 2, shape, VASTFFT_FLOAT64, 0, 0, 0, &plan));

    MPI_Comm half, both;
    MPI_Comm_split(world, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, world, rank == 0, 0, &both);
    INVALID("intercommunicator", vastfft_plan_create(both, 2, shape, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    OK(vastfft_plan_create(half, 2, rank > 0 ? shape : other, VASTFFT_FLOAT64, 0, 0, 0, &plan));
    MPI_Comm_free(&half);
    OK(vastfft_forward(plan, (double[30]){0}, spectrum));
}

static void bad_boxes(void) {
    INVALID("ranks 0 and 1 overlap", create(BUT_ON_ONE(MINE, ROWS(1, 4)), NULL));
    INVALID("gap at index [3, 0]", create(BUT_ON_ONE(MINE, ROWS(2, 3)), NULL));
    INVALID("rank 1's box", create(BUT_ON_ONE(MINE, ROWS(2, INT64_MAX)), NULL));
    INVALID("on rank 1: the box starts before", create(BUT_ON_ONE(MINE, ROWS(INT64_MIN, 4)), NULL));
    INVALID("different arguments", create(BUT_ON_ONE(MINE, NULL), NULL));
    INVALID("axis 0 is to stay whole", create(MINE, &(vastfft_options){.size = sizeof(vastfft_options), .whole = {1}}));
    OK(create(BUT_ON_ONE(ROWS(rank ? 3 : 0, rank ? 6 : 3), ROWS(99, -99)), NULL));
    OK(vastfft_forward(plan, BUT_ON_ONE(signal, NULL), spectrum));
}

static void bad_options(void) {
    INVALID("axis 1: 7 is not a kind", WITH(.kinds = {0, 7}));
    INVALID("at most one axis", WITH(.kinds = {VASTFFT_RFFT, VASTFFT_RFFT}));
    INVALID("every axis", WITH(.kinds = {VASTFFT_NONE, VASTFFT_NONE}));
    INVALID("axis 0: it is not transformed", WITH(.kinds = {VASTFFT_NONE}, .modes = {2}));
    INVALID("modes is 7, outside 1 to 6", WITH(.modes = {7}));
    INVALID("length is -3", WITH(.lengths = {-3}));
    INVALID("3 is not a norm", WITH(.norm = 3));
    INVALID("2 is not a layout", WITH(.layout = 2));
    INVALID("-1 is not a number of threads", WITH(.threads = -1));
    INVALID("not a process grid", WITH(.grid = {0, 3}));
    INVALID("grid", WITH(.grid = {4}));
    INVALID("different arguments", WITH(.norm = BUT_ON_ONE(0, 1)));
    OK(WITH(.grid = {2}));
}

static void options_of_other_versions(void) {
    struct {
        vastfft_options known;
        int64_t later;
    } newer = {vastfft_default_options(), 0};
    newer.known.size = sizeof newer;
    OK(create(NULL, &newer));
    newer.later = 1;
    INVALID("this version of the library does not have", create(NULL, &newer));

    // What lies past an older struct is not read.
    int64_t lengths[2];
    vastfft_options older = {.size = offsetof(vastfft_options, norm), .modes = {2}, .norm = 99};
    OK(create(NULL, &older));
    OK(vastfft_plan_spectrum_shape(plan, lengths));
    EXPECT(lengths[0] == 2 && lengths[1] == 3);
    INVALID("vastfft_default_options", create(NULL, &(vastfft_options){.size = 0}));
    INVALID("vastfft_default_options", create(NULL, &(vastfft_options){.size = SIZE_MAX}));
}

static void *from_another_thread(void *unused) {
    EXPECT(*vastfft_last_error() == 0);
    FAILS(VASTFFT_ERROR_MPI, "main thread", vastfft_forward(plan, signal, spectrum));
    return unused;
}

static void bad_runs(void) {
    const int64_t same[] = {0, 1}, far[] = {INT64_MIN, 1};
    OK(create(MINE, NULL));
    INVALID("input on rank 1 is a null pointer", vastfft_forward(plan, BUT_ON_ONE(signal, NULL), spectrum));
    INVALID("output on rank 1 is a null pointer", vastfft_inverse(plan, spectrum, BUT_ON_ONE(signal, NULL)));
    INVALID("not aligned", vastfft_forward(plan, (char *)signal + BUT_ON_ONE(0, 1), spectrum));
    INVALID("may overlap", vastfft_inverse_strided(plan, spectrum, NULL, signal, BUT_ON_ONE(NULL, same)));
    INVALID("past any memory", vastfft_forward_strided(plan, signal, BUT_ON_ONE(NULL, far), spectrum, NULL));
    INVALID("not making the same call", BUT_ON_ONE(vastfft_forward(plan, signal, spectrum), vastfft_inverse(plan, spectrum, signal)));
    INVALID("never created", vastfft_forward(NULL, signal, spectrum));
    INVALID("never created", vastfft_plan_boxes(NULL, NULL, NULL));
    INVALID("null pointer", vastfft_plan_spectrum_shape(plan, NULL));
    INVALID("null pointer", vastfft_plan_seconds(plan, NULL));
    INVALID("null pointer", vastfft_plan_wavenumbers(plan, 1, 1, NULL));
    INVALID("out of range", vastfft_plan_wavenumbers(plan, 2, 1, signal));
    INVALID("spacing", vastfft_plan_wavenumbers(plan, 0, 0, signal));
    EXPECT(*vastfft_plan_steps(NULL) == 0);
    pthread_t thread;
    pthread_create(&thread, NULL, from_another_thread, NULL);
    pthread_join(thread, NULL);
    OK(vastfft_forward(plan, signal, spectrum));
}

static void bad_reshapes(MPI_Comm world) {
    INVALID("needs both boxes", vastfft_reshape_create(world, 2, shape, VASTFFT_FLOAT64, MINE, BUT_ON_ONE(MINE, NULL), 0, &reshape));
    INVALID("limit", vastfft_reshape_create(world, 2, shape, VASTFFT_FLOAT64, MINE, ROWS(INT64_MIN, INT64_MAX), 0, &reshape));
    INVALID("never created", vastfft_reshape_run(reshape, signal, spectrum));
    OK(vastfft_reshape_create(world, 2, shape, VASTFFT_FLOAT64, MINE, BUT_ON_ONE(MINE, ROWS(0, 1)), 0, &reshape));
    INVALID("rank 1's held box does not lie", vastfft_fill_halos(reshape, signal));
    INVALID("null pointer", vastfft_reshape_run(reshape, signal, BUT_ON_ONE(spectrum, NULL)));
    OK(vastfft_reshape_run(reshape, signal, spectrum));
}

int main(void) {
    FAILS(VASTFFT_ERROR_MPI, "MPI_Init", create(NULL, NULL));
    start();
    bad_arrays(MPI_COMM_WORLD);
    bad_boxes();
    bad_options();
    options_of_other_versions();
    bad_runs();
    bad_reshapes(MPI_COMM_WORLD);
    MPI_Finalize();
    FAILS(VASTFFT_ERROR_MPI, "MPI has ended", vastfft_forward(plan, signal, spectrum));
    FAILS(VASTFFT_ERROR_MPI, "MPI has ended", vastfft_reshape_run(reshape, signal, spectrum));
    FAILS(VASTFFT_ERROR_MPI, "MPI has ended", create(NULL, NULL));
    vastfft_reshape_destroy(reshape);
    if (rank == 0) puts("passed");
}
