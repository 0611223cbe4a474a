/* Times transforms of tuples through FFTW's MPI interface, checks them, and prints one JSON line.
 *
 *   fftw_many N HOWMANY c2c|r2c inplace|outofplace kept|fresh WISDOM_FILE
 *
 * An N x N x N array of double precision goes forward to the transposed layout. `kept` times that and the way back on
 * plans that are kept. `fresh` times the way forward on a kept plan, and on one that is made and destroyed each time.
 */
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { REPS = 5 };

static ptrdiff_t shape[3], howmany, reals, row, first;
static int is_real;
static double *signal;
static fftw_complex *spectrum;

static fftw_plan plan(int sign) {
  unsigned flags = FFTW_DESTROY_INPUT | (sign == FFTW_FORWARD ? FFTW_MPI_TRANSPOSED_OUT : FFTW_MPI_TRANSPOSED_IN);
  fftw_complex *ends[] = {(fftw_complex *)signal, spectrum};
  if (!is_real)
    return fftw_mpi_plan_many_dft(3, shape, howmany, 0, 0, ends[sign > 0], ends[sign < 0], WORLD, sign, flags);
  if (sign == FFTW_FORWARD) return fftw_mpi_plan_many_dft_r2c(3, shape, howmany, 0, 0, signal, spectrum, WORLD, flags);
  return fftw_mpi_plan_many_dft_c2r(3, shape, howmany, 0, 0, spectrum, signal, WORLD, flags);
}

static double value(ptrdiff_t index) { return (double)((first + index) * 7 % 251) - 125; }

static double start(void) {
  for (ptrdiff_t i = 0; i < reals; i++) signal[i] = value(i);
  MPI_Barrier(WORLD);
  return MPI_Wtime();
}

static double largest(double number) {
  MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_DOUBLE, MPI_MAX, WORLD);
  return number;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *seconds) {
  qsort(seconds, REPS, sizeof *seconds, ascending);
  return seconds[REPS / 2];
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  fftw_mpi_init();
  if (argc != 7) MPI_Abort(WORLD, 2);
  ptrdiff_t n = shape[0] = shape[1] = shape[2] = atol(argv[1]), rows;
  howmany = atol(argv[2]), is_real = !strcmp(argv[3], "r2c");
  ptrdiff_t stored[] = {n, n, is_real ? n / 2 + 1 : n};
  ptrdiff_t room = fftw_mpi_local_size_many(3, stored, howmany, 0, WORLD, &rows, &first);
  row = 2 * stored[2] * howmany, reals = rows * n * row, first *= n * row;
  spectrum = fftw_alloc_complex(room);
  signal = strcmp(argv[4], "inplace") ? fftw_alloc_real(2 * room) : (double *)spectrum;

  if (rank == 0) fftw_import_wisdom_from_filename(argv[6]);
  fftw_mpi_broadcast_wisdom(WORLD);
  fftw_plan forward = plan(FFTW_FORWARD), back = plan(FFTW_BACKWARD);
  fftw_mpi_gather_wisdom(WORLD);
  if (rank == 0) fftw_export_wisdom_to_filename(argv[6]);

  int is_fresh = !strcmp(argv[5], "fresh");
  double seconds[2][1 + REPS] = {{0}}, error = 0;
  for (int rep = 0; rep <= REPS; rep++) { /* the first warms up */
    double began = start();
    fftw_execute(forward);
    if (!is_fresh) fftw_execute(back);
    seconds[0][rep] = largest(MPI_Wtime() - began);
    if (is_fresh) {
      began = start();
      fftw_plan fresh = plan(FFTW_FORWARD);
      fftw_execute(fresh);
      fftw_destroy_plan(fresh);
      seconds[1][rep] = largest(MPI_Wtime() - began);
    }
  }
  if (is_fresh) fftw_execute(back);
  for (ptrdiff_t i = 0; i < reals; i++) {
    double off = fabs(signal[i] / (double)(n * n * n) - value(i));
    if (!(off <= error) && (!is_real || i % row < n * howmany)) error = isnan(off) ? 1 : off;
  }
  error = largest(error);
  if (rank == 0)
    printf("{\"median_seconds\": %.6f, \"fresh_seconds\": %.6f, \"error\": %.1e}\n", median(seconds[0] + 1),
           median(seconds[1] + 1), error);
  MPI_Finalize();
  return 0;
}
