/* What programs do around their transforms. The argument names one habit, and rank 0 prints "passed". */
#define _GNU_SOURCE
#include <fftw3-mpi.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition)                                                                                               \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), MPI_Abort(WORLD, 1)

enum { N = 12, VALUES = N * N * N };
static int rank, ranks, communicators, duplicates;

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *made) { return communicators++, duplicates++, PMPI_Comm_dup(comm, made); }
int MPI_Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm *made) {
  return communicators++, PMPI_Comm_split(comm, colour, key, made);
}
int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made) {
  return communicators++, PMPI_Comm_split_type(comm, type, key, info, made);
}
int MPI_Comm_free(MPI_Comm *comm) { return communicators--, PMPI_Comm_free(comm); }

struct transform {
  fftw_complex values[VALUES];
  fftw_plan plan;
  double height;
};

static void plan(struct transform *t, MPI_Comm comm, unsigned flags) {
  CHECK(t->plan = fftw_mpi_plan_dft_3d(N, N, N, t->values, t->values, comm, FFTW_FORWARD, flags));
}

/* An impulse at the origin has a flat spectrum. */
static void run(struct transform *t) {
  memset(t->values, 0, sizeof t->values);
  t->values[0][0] = rank == 0 ? t->height : 0;
  fftw_execute(t->plan);
  for (int i = 0; i < VALUES / ranks; i++) CHECK(fabs(t->values[i][0] - t->height) < 1e-12);
}

/* The heap's bytes in use, and those of all mappings. */
static void measure_memory(size_t bytes[2]) {
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%zu", bytes + 1) == 1);
  fclose(file);
  bytes[0] = mallinfo2().uordblks, bytes[1] *= 4096;
}

static void a_plan_for_each_transform(void) {
  static struct transform t = {.height = 1};
  size_t before[2], after[2];
  for (int round = -100; round < 10000; round++) {
    if (round == 0) measure_memory(before);
    plan(&t, WORLD, round % 2 ? FFTW_MPI_TRANSPOSED_OUT : 0);
    run(&t);
    fftw_destroy_plan(t.plan);
  }
  measure_memory(after);
  /* The smallest leak would be 32 bytes in every other round. */
  CHECK(after[0] < before[0] + 128000 && after[1] < before[1] + 4000000);
  CHECK(duplicates == 1 && communicators == 1);
}

static void a_plan_outlives_its_communicator(void) {
  static struct transform t = {.height = 1};
  for (int round = 0; round < 3; round++) {
    MPI_Comm own;
    MPI_Comm_dup(WORLD, &own);
    plan(&t, own, FFTW_MPI_TRANSPOSED_OUT);
    MPI_Comm_free(&own);
    run(&t);
    fftw_destroy_plan(t.plan);
    CHECK(communicators == 0);
  }
}

static void *run_often(void *t) {
  for (int round = 0; round < 100; round++) run(t);
  return NULL;
}

static void two_threads_run_two_plans(void) {
  static struct transform t[2] = {{.height = 1}, {.height = 2}};
  pthread_t other;
  plan(t, WORLD, 0), plan(t + 1, WORLD, 0);
  pthread_create(&other, NULL, run_often, t + 1);
  run_often(t);
  pthread_join(other, NULL);
  fftw_destroy_plan(t[0].plan), fftw_destroy_plan(t[1].plan);
}

static void wisdom_goes_round(void) {
  static struct transform t = {.height = 1};
  fftw_complex *line = fftw_alloc_complex(8 + ranks);
  fftw_destroy_plan(fftw_plan_dft_1d(8 + rank, line, line, FFTW_FORWARD, FFTW_ESTIMATE));
  unsigned known = FFTW_ESTIMATE | FFTW_WISDOM_ONLY;
  CHECK(!fftw_plan_dft_1d(8 + (rank + 1) % ranks, line, line, FFTW_FORWARD, known));
  fftw_mpi_gather_wisdom(WORLD);
  fftw_mpi_broadcast_wisdom(WORLD);
  for (int other = 0; other < ranks; other++) CHECK(fftw_plan_dft_1d(8 + other, line, line, FFTW_FORWARD, known));
  plan(&t, WORLD, FFTW_WISDOM_ONLY | FFTW_PATIENT);
  run(&t);
}

void dfftw_execute_(fftw_plan *), dfftw_destroy_plan_(fftw_plan *);

static void both_kinds_of_plan_are_described(void) {
  static struct transform t;
  plan(&t, WORLD, 0);
  fftw_plan plans[] = {t.plan, fftw_plan_dft_3d(N, N, N, t.values, t.values, FFTW_FORWARD, FFTW_ESTIMATE)};
  for (int i = 0; i < 2; i++) {
    double additions, products, fused;
    fftw_flops(plans[i], &additions, &products, &fused);
    CHECK(additions > VALUES && fftw_estimate_cost(plans[i]) > VALUES && fftw_cost(plans[i]) >= 0);
    char *text = fftw_sprint_plan(plans[i]), *printed;
    size_t len;
    FILE *file = open_memstream(&printed, &len);
    fftw_fprint_plan(plans[i], file);
    fclose(file);
    CHECK(!strcmp(text, printed) && (strstr(text, "vastfft") == NULL) == i);
    free(text), free(printed);
    dfftw_execute_(plans + i);
    dfftw_destroy_plan_(plans + i);
  }
  fftw_destroy_plan(NULL);
}

static void bad_problems_get_null_plans(void) {
  static double x[2 * VALUES];
  fftw_complex *z = (fftw_complex *)x;
  ptrdiff_t n[] = {N, N}, huge = (ptrdiff_t)1 << 40, count = 1, start = 1;
  CHECK(!fftw_mpi_plan_dft_2d(0, N, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_dft_2d(N, -1, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_dft_2d(huge, huge, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_dft_2d(N, N + rank, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_dft(0, n, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_dft(2, NULL, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_many_dft(2, n, 0, 0, 0, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_many_dft(2, n, 1, 1, 0, z, z, WORLD, FFTW_FORWARD, 0));
  CHECK(!fftw_mpi_plan_many_transpose(N, N, 1, 0, -1, x, x, WORLD, 0));
  CHECK(!fftw_mpi_plan_dft_r2c(1, n, x, z, WORLD, 0));
  CHECK(!fftw_mpi_plan_r2r_2d(N, 1, x, x, WORLD, FFTW_DHT, FFTW_REDFT00, 0));
  CHECK(!fftw_mpi_plan_r2r_2d(N, N, x, x, WORLD, FFTW_DHT, (fftw_r2r_kind)11, 0));
  CHECK(fftw_mpi_local_size_2d(0, N, WORLD, &count, &start) == 1 && count == 0 && start == 0);
}

static void a_null_plan_is_executed(void) {
  static double x[2 * VALUES];
  fftw_execute(fftw_mpi_plan_many_transpose(N, N, 1, 1, 0, x, x, WORLD, 0));
}

/* More axes than the engine takes at once. */
static void eighteen_axes(void) {
  ptrdiff_t n[18], count, start;
  for (int axis = 0; axis < 18; axis++) n[axis] = 2;
  ptrdiff_t room = fftw_mpi_local_size(18, n, WORLD, &count, &start);
  fftw_complex *z = memset(fftw_alloc_complex(room), 0, room * sizeof *z);
  z[room - 1][0] = start == 1;
  fftw_execute(fftw_mpi_plan_dft(18, n, z, z, WORLD, FFTW_FORWARD, FFTW_MPI_TRANSPOSED_OUT));
  for (long i = 0; i < count << 17; i++) CHECK(z[i][0] == 1 - 2 * __builtin_parityl((start << 17) + i));
}

/* Lines too long for a cache, along either axis. A round trip multiplies by the number of values. */
static void long_lines(void) {
  for (int number = 0; number < 8; number++) {
    int is_r2r = number & 1, axis = number >> 1 & 1, is_transposed = number >> 2;
    ptrdiff_t n[] = {2, 2}, stored[2], count, start, howmany = 2;
    n[axis] = 270000;
    stored[0] = n[0], stored[1] = is_r2r ? n[1] : n[1] / 2 + 1;
    ptrdiff_t row = (is_r2r ? 1 : 2) * stored[1] * howmany;
    fftw_complex *z = fftw_alloc_complex(fftw_mpi_local_size_many(2, stored, howmany, 0, WORLD, &count, &start));
    double *x = (double *)z;
    for (ptrdiff_t i = 0; i < count * row; i++) x[i] = i % 13;
    for (int is_back = 0; is_back < 2; is_back++) {
      unsigned flags = !is_transposed ? 0 : is_back ? FFTW_MPI_TRANSPOSED_IN : FFTW_MPI_TRANSPOSED_OUT;
      fftw_r2r_kind kind = is_back ? FFTW_HC2R : FFTW_R2HC, kinds[] = {kind, kind};
      fftw_plan made = is_r2r    ? fftw_mpi_plan_many_r2r(2, n, howmany, 0, 0, x, x, WORLD, kinds, flags)
                       : is_back ? fftw_mpi_plan_many_dft_c2r(2, n, howmany, 0, 0, z, x, WORLD, flags)
                                 : fftw_mpi_plan_many_dft_r2c(2, n, howmany, 0, 0, x, z, WORLD, flags);
      fftw_execute(made);
      fftw_destroy_plan(made);
    }
    for (ptrdiff_t i = 0; i < count * row; i++)
      CHECK(i % row >= n[1] * howmany || fabs(x[i] / 540000 - i % 13) < 1e-11);
    fftw_free(z);
  }
}

#define HABIT(name) {#name, name}
static const struct {
  const char *name;
  void (*follow)(void);
} habits[] = {HABIT(a_plan_for_each_transform),   HABIT(a_plan_outlives_its_communicator),
              HABIT(two_threads_run_two_plans),   HABIT(both_kinds_of_plan_are_described),
              HABIT(bad_problems_get_null_plans), HABIT(a_null_plan_is_executed),
              HABIT(wisdom_goes_round),           HABIT(eighteen_axes),
              HABIT(long_lines)};

int main(int argc, char **argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, strstr(argv[1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  fftw_mpi_init();
  for (size_t i = 0; i < sizeof habits / sizeof *habits; i++) {
    if (strcmp(habits[i].name, argv[1])) continue;
    habits[i].follow();
    MPI_Barrier(WORLD);
    if (rank == 0) puts("passed");
  }
  MPI_Finalize();
  return 0;
}
