/* Seeded random problems of every kind that FFTW's MPI interface takes, each checked against a serial transform.
 *
 *   mpirun -n 7 problems SEED COUNT FOLDER
 *
 * The ranks form groups of each size from 1 to 7, and a group writes a line for each problem to FOLDER/SIZE:
 *
 *   the problem | each rank's layout | null, or: error, checksum, guards intact, input kept
 *
 * Build with -DSINGLE for single precision. With DARING set, there are also problems that FFTW gets wrong or crashes
 * on: axes of length 1, r2r in 1D, two block sizes on one axis, a block that covers the second axis, and MPI plans
 * given to the serial fftw_execute_dft.
 */
#include <fftw3-mpi.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef SINGLE
typedef float real;
#define F(name) fftwf_##name
#else
typedef double real;
#define F(name) fftw_##name
#endif
typedef F(complex) pair;

enum { MOST_AXES = 5, MOST_RANKS = 7, GUARD = 64, FILLER = 77 };
enum kind { C2C, R2C, C2R, R2R, TRANSPOSE, KINDS };
enum interface { MANY, BASIC, FIXED_RANK };
enum execution { PLANNED_ARRAYS, NEW_ARRAYS, NEW_ARRAYS_BY_SERIAL_CALL };

struct problem {
  enum kind kind;
  enum interface interface;
  enum execution execution;
  int axes, sign, in_place, threads;
  ptrdiff_t n[MOST_AXES], howmany, blocks[2];
  F(r2r_kind) kinds[MOST_AXES];
  unsigned flags;
};

/* A rank's part of the input or the output. The whole is a matrix, whose entries have `entry` reals. */
struct side {
  ptrdiff_t rows, columns, entry, start, count;
  int splits_columns, is_by_columns;
};

static uint64_t state;
static int is_daring;

static ptrdiff_t below(ptrdiff_t bound) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (ptrdiff_t)(state >> 33) % bound;
}

static int one_in(int odds) { return below(odds) == 0; }
static int has(const struct problem *p, unsigned flag) { return (p->flags & flag) != 0; }
static int is_half(const struct problem *p) { return p->kind == R2C || p->kind == C2R; }
static int width(const struct problem *p) { return p->kind == R2R || p->kind == TRANSPOSE ? 1 : 2; }

/* The length that local_size takes. */
static ptrdiff_t stored(const struct problem *p, int axis) {
  return is_half(p) && axis == p->axes - 1 ? p->n[axis] / 2 + 1 : p->n[axis];
}

/* The axis of the problem on which the input (0) or the output (1) is split. */
static int split_axis(const struct problem *p, int end) {
  if (p->kind == TRANSPOSE) return end;
  return p->axes > 1 && has(p, end ? FFTW_MPI_TRANSPOSED_OUT : FFTW_MPI_TRANSPOSED_IN);
}

static struct problem random_problem(int ranks) {
  static const ptrdiff_t longest[2][MOST_AXES] = {{200, 24, 12, 7, 5}, {300000, 700, 70, 22, 11}};
  static const int axes[] = {1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 5};
  struct problem p = {.kind = (enum kind)below(KINDS), .howmany = 1, .flags = FFTW_ESTIMATE};
  p.interface = one_in(2) ? MANY : one_in(2) ? BASIC : FIXED_RANK;
  p.execution = (enum execution)below(3);
  p.axes = p.kind == TRANSPOSE ? 2 : p.kind == C2C && one_in(4) ? 1 : axes[below(sizeof axes / sizeof *axes)];
  if (p.kind == R2R && p.axes == 1 && !is_daring) p.axes = 2;
  p.sign = one_in(2) ? FFTW_FORWARD : FFTW_BACKWARD;
  p.in_place = one_in(2);
  p.threads = one_in(6) ? 3 : 1;
  int is_large = one_in(16);
  for (int axis = 0; axis < p.axes; axis++) {
    p.n[axis] = 1 + below(longest[is_large][p.axes - 1]);
    p.kinds[axis] = (F(r2r_kind))below(FFTW_RODFT11 + 1);
    int may_be_one = p.kind == TRANSPOSE || (is_daring && p.kinds[axis] != FFTW_REDFT00);
    if (p.n[axis] == 1 && !may_be_one) p.n[axis] = 2;
  }
  if (one_in(3)) p.flags |= one_in(3) ? FFTW_PRESERVE_INPUT : FFTW_DESTROY_INPUT;
  if (one_in(5)) p.flags |= FFTW_UNALIGNED;
  if (one_in(p.kind == C2R ? 2 : 3)) p.flags |= p.axes > 1 ? FFTW_MPI_TRANSPOSED_IN : FFTW_MPI_SCRAMBLED_IN;
  if (one_in(p.kind == R2C ? 2 : 3)) p.flags |= p.axes > 1 ? FFTW_MPI_TRANSPOSED_OUT : FFTW_MPI_SCRAMBLED_OUT;
  if (p.interface == MANY) {
    p.howmany = 1 + below(is_large ? 3 : 18);
    for (int end = 0; end < 2 && p.axes > 1; end++) {
      ptrdiff_t len = stored(&p, split_axis(&p, end));
      if (one_in(2)) p.blocks[end] = (len + ranks - 1) / ranks + below(1 + len / 2);
      if (split_axis(&p, end) == 1 && p.blocks[end] >= len && !is_daring) p.blocks[end] = 0;
    }
    if (split_axis(&p, 0) == split_axis(&p, 1) && (!is_daring || one_in(2))) p.blocks[1] = p.blocks[0];
  }
  return p;
}

/* Asks for one side's layout, and returns the elements to allocate. */
static ptrdiff_t lay_out(const struct problem *p, int end, MPI_Comm comm, struct side *side) {
  ptrdiff_t n[MOST_AXES], count[2] = {0}, start[2] = {0}, block[2] = {0}, room;
  int axis = split_axis(p, end), many = p->interface == MANY, fixed = p->interface == FIXED_RANK ? p->axes : 0;
  *side = (struct side){.entry = p->howmany * width(p), .splits_columns = axis, .is_by_columns = axis};
  for (int i = 0; i < p->axes; i++) n[i] = stored(p, i);
  for (int i = 2; i < p->axes; i++) side->entry *= n[i];
  side->rows = n[0], side->columns = p->axes > 1 ? n[1] : 1;
  if (p->kind == TRANSPOSE) side->is_by_columns ^= has(p, end ? FFTW_MPI_TRANSPOSED_OUT : FFTW_MPI_TRANSPOSED_IN);
  block[split_axis(p, !end)] = p->blocks[!end];
  block[axis] = p->blocks[end];

  if (p->axes == 1) {
    axis = end;
    room = many ? F(mpi_local_size_many_1d)(n[0], p->howmany, comm, p->sign, p->flags, count, start, count + 1,
                                            start + 1)
                : F(mpi_local_size_1d)(n[0], comm, p->sign, p->flags, count, start, count + 1, start + 1);
  } else if (axis == 0 && block[1] == 0) {
    room = many         ? F(mpi_local_size_many)(p->axes, n, p->howmany, block[0], comm, count, start)
           : fixed == 2 ? F(mpi_local_size_2d)(n[0], n[1], comm, count, start)
           : fixed == 3 ? F(mpi_local_size_3d)(n[0], n[1], n[2], comm, count, start)
                        : F(mpi_local_size)(p->axes, n, comm, count, start);
  } else if (many) {
    room = F(mpi_local_size_many_transposed)(p->axes, n, p->howmany, block[0], block[1], comm, count, start, count + 1,
                                             start + 1);
  } else {
    room = fixed == 2   ? F(mpi_local_size_2d_transposed)(n[0], n[1], comm, count, start, count + 1, start + 1)
           : fixed == 3 ? F(mpi_local_size_3d_transposed)(n[0], n[1], n[2], comm, count, start, count + 1, start + 1)
                        : F(mpi_local_size_transposed)(p->axes, n, comm, count, start, count + 1, start + 1);
  }
  side->count = count[axis], side->start = start[axis];
  return room;
}

static ptrdiff_t reals(const struct side *s) {
  return s->count * (s->splits_columns ? s->rows : s->columns) * s->entry;
}

/* Where a rank's real lies in the whole array. */
static ptrdiff_t global(const struct side *s, ptrdiff_t local) {
  ptrdiff_t rows = s->splits_columns ? s->rows : s->count, columns = s->splits_columns ? s->count : s->columns;
  ptrdiff_t entry = local / s->entry;
  ptrdiff_t row = s->is_by_columns ? entry % rows : entry / columns;
  ptrdiff_t column = s->is_by_columns ? entry / rows : entry % columns;
  *(s->splits_columns ? &column : &row) += s->start;
  return (row * s->columns + column) * s->entry + local % s->entry;
}

static F(plan) plan(const struct problem *p, real *in, real *out, MPI_Comm comm) {
  const ptrdiff_t *n = p->n, h = p->howmany, ib = p->blocks[0], ob = p->blocks[1];
  const F(r2r_kind) *k = p->kinds;
  pair *zin = (pair *)in, *zout = (pair *)out;
  int many = p->interface == MANY, fixed = p->interface == FIXED_RANK ? p->axes : 0;
  switch (p->kind) {
  case C2C:
    return many         ? F(mpi_plan_many_dft)(p->axes, n, h, ib, ob, zin, zout, comm, p->sign, p->flags)
           : fixed == 1 ? F(mpi_plan_dft_1d)(n[0], zin, zout, comm, p->sign, p->flags)
           : fixed == 2 ? F(mpi_plan_dft_2d)(n[0], n[1], zin, zout, comm, p->sign, p->flags)
           : fixed == 3 ? F(mpi_plan_dft_3d)(n[0], n[1], n[2], zin, zout, comm, p->sign, p->flags)
                        : F(mpi_plan_dft)(p->axes, n, zin, zout, comm, p->sign, p->flags);
  case R2C:
    return many         ? F(mpi_plan_many_dft_r2c)(p->axes, n, h, ib, ob, in, zout, comm, p->flags)
           : fixed == 2 ? F(mpi_plan_dft_r2c_2d)(n[0], n[1], in, zout, comm, p->flags)
           : fixed == 3 ? F(mpi_plan_dft_r2c_3d)(n[0], n[1], n[2], in, zout, comm, p->flags)
                        : F(mpi_plan_dft_r2c)(p->axes, n, in, zout, comm, p->flags);
  case C2R:
    return many         ? F(mpi_plan_many_dft_c2r)(p->axes, n, h, ib, ob, zin, out, comm, p->flags)
           : fixed == 2 ? F(mpi_plan_dft_c2r_2d)(n[0], n[1], zin, out, comm, p->flags)
           : fixed == 3 ? F(mpi_plan_dft_c2r_3d)(n[0], n[1], n[2], zin, out, comm, p->flags)
                        : F(mpi_plan_dft_c2r)(p->axes, n, zin, out, comm, p->flags);
  case R2R:
    return many         ? F(mpi_plan_many_r2r)(p->axes, n, h, ib, ob, in, out, comm, k, p->flags)
           : fixed == 2 ? F(mpi_plan_r2r_2d)(n[0], n[1], in, out, comm, k[0], k[1], p->flags)
           : fixed == 3 ? F(mpi_plan_r2r_3d)(n[0], n[1], n[2], in, out, comm, k[0], k[1], k[2], p->flags)
                        : F(mpi_plan_r2r)(p->axes, n, in, out, comm, k, p->flags);
  default:
    return many ? F(mpi_plan_many_transpose)(n[0], n[1], h, ib, ob, in, out, comm, p->flags)
                : F(mpi_plan_transpose)(n[0], n[1], in, out, comm, p->flags);
  }
}

static void execute(const struct problem *p, F(plan) plan, real *in, real *out) {
  int serial = p->execution == NEW_ARRAYS_BY_SERIAL_CALL && is_daring;
  if (p->execution == PLANNED_ARRAYS) F(execute)(plan);
  else if (p->kind == C2C) (serial ? F(execute_dft) : F(mpi_execute_dft))(plan, (pair *)in, (pair *)out);
  else if (p->kind == R2C) (serial ? F(execute_dft_r2c) : F(mpi_execute_dft_r2c))(plan, in, (pair *)out);
  else if (p->kind == C2R) (serial ? F(execute_dft_c2r) : F(mpi_execute_dft_c2r))(plan, (pair *)in, out);
  else (serial ? F(execute_r2r) : F(mpi_execute_r2r))(plan, in, out);
}

/* Replaces the whole array by its transform, which the serial library computes. */
static void transform_whole(const struct problem *p, enum kind kind, real *all, ptrdiff_t len) {
  if (kind == TRANSPOSE) return;
  int n[MOST_AXES], padded[MOST_AXES], d = p->axes, h = (int)p->howmany;
  for (int axis = 0; axis < d; axis++) padded[axis] = n[axis] = (int)p->n[axis];
  padded[d - 1] = 2 * (int)stored(p, d - 1);
  real *in = memcpy(F(alloc_real)(len), all, len * sizeof *all);
  pair *zin = (pair *)in, *zout = (pair *)all;
  F(plan) plan = kind == C2C   ? F(plan_many_dft)(d, n, h, zin, NULL, h, 1, zout, NULL, h, 1, p->sign, FFTW_ESTIMATE)
                 : kind == R2C ? F(plan_many_dft_r2c)(d, n, h, in, padded, h, 1, zout, NULL, h, 1, FFTW_ESTIMATE)
                 : kind == C2R ? F(plan_many_dft_c2r)(d, n, h, zin, NULL, h, 1, all, padded, h, 1, FFTW_ESTIMATE)
                               : F(plan_many_r2r)(d, n, h, in, NULL, h, 1, all, NULL, h, 1, p->kinds, FFTW_ESTIMATE);
  F(execute)(plan);
  F(destroy_plan)(plan);
  F(free)(in);
}

static int is_padding(const struct problem *p, ptrdiff_t index) {
  return index / p->howmany % (2 * stored(p, p->axes - 1)) >= p->n[p->axes - 1];
}

static int is_filler(const real *values, ptrdiff_t count) {
  while (count > 0 && values[count - 1] == FILLER) count--;
  return count == 0;
}

/* Runs a problem, and adds to the sums: squared error, squared size, checksum, broken guards and changed inputs. */
static int run(const struct problem *p, const struct side sides[2], ptrdiff_t room, MPI_Comm comm, double sums[5]) {
  /* Four arrays with guards between them: two to plan with, and two more to execute on. */
  ptrdiff_t pitch = (room + 2 * GUARD) / GUARD * GUARD, whole = sides->rows * sides->columns * sides->entry;
  real *memory = F(alloc_real)(4 * pitch + 2 * GUARD), *all = F(alloc_real)(whole);
  for (ptrdiff_t i = 0; i < 4 * pitch + 2 * GUARD; i++) memory[i] = FILLER;
  real *first = memory + GUARD + has(p, FFTW_UNALIGNED);
  real *in = first + (p->execution == PLANNED_ARRAYS ? 0 : 2 * pitch), *out = p->in_place ? in : in + pitch;
  F(plan_with_nthreads)(p->threads);
  F(plan) made = plan(p, first, p->in_place ? first : first + pitch, comm);
  F(plan_with_nthreads)(1);
  sums[3] += !is_filler(memory, 4 * pitch + 2 * GUARD);

  /* The second run finds what the first has left in the plan. */
  for (ptrdiff_t i = 0; i < whole; i++) all[i] = (real)(below(2001) - 1000) / 1000;
  if (p->kind == C2R) transform_whole(p, R2C, all, whole);
  for (int runs = 0; made && runs < 2; runs++) {
    for (ptrdiff_t i = 0; i < reals(sides); i++)
      in[i] = p->kind == R2C && is_padding(p, i) ? NAN : all[global(sides, i)];
    execute(p, made, in, out);
  }
  if (made) {
    int changes = 0;
    for (ptrdiff_t i = 0; i < reals(sides); i++)
      changes += p->kind == R2C && is_padding(p, i) ? !isnan(in[i]) : in[i] != all[global(sides, i)];
    sums[4] += changes > 0;
    transform_whole(p, p->kind, all, whole);
    for (ptrdiff_t i = 0; i < reals(sides + 1); i++) {
      ptrdiff_t at = global(sides + 1, i);
      if (p->kind == C2R && is_padding(p, at)) continue;
      sums[0] += pow(out[i] - all[at], 2), sums[1] += pow(all[at], 2), sums[2] += out[i] * (double)(at % 7 - 3);
    }
    for (int array = 0; array < 4; array++) {
      real *start = first + array * pitch;
      ptrdiff_t used = start == in || start == out ? room : 0;
      sums[3] += !is_filler(start + used, pitch - used) || !is_filler(memory, GUARD);
    }
    F(destroy_plan)(made);
  }
  F(free)(memory), F(free)(all);
  return made != NULL;
}

static void describe(const struct problem *p, FILE *report) {
  static const char *const names[] = {"c2c", "r2c", "c2r", "r2r", "transpose"};
  fprintf(report, "%s", names[p->kind]);
  for (int axis = 0; axis < p->axes; axis++) fprintf(report, "%c%td", axis ? 'x' : ' ', p->n[axis]);
  for (int axis = 0; axis < p->axes && p->kind == R2R; axis++) fprintf(report, " kind=%d", (int)p->kinds[axis]);
  fprintf(report, " howmany=%td blocks=%td,%td flags=%x %s |", p->howmany, p->blocks[0], p->blocks[1], p->flags,
          p->in_place ? "in-place" : "out-of-place");
  fflush(report);
}

static void solve(const struct problem *p, MPI_Comm comm, int ranks, FILE *report) {
  struct side sides[2];
  ptrdiff_t rooms[2] = {lay_out(p, 0, comm, sides), lay_out(p, 1, comm, sides + 1)};
  long mine[4] = {sides[0].start, sides[0].count, sides[1].start, sides[1].count}, layouts[4 * MOST_RANKS];
  double sums[5] = {0};
  int is_planned = run(p, sides, rooms[rooms[1] > rooms[0]] * width(p), comm, sums);
  MPI_Gather(mine, 4, MPI_LONG, layouts, 4, MPI_LONG, 0, comm);
  MPI_Allreduce(MPI_IN_PLACE, sums, 5, MPI_DOUBLE, MPI_SUM, comm);
  if (!report) return;
  for (int i = 0; i < 4 * ranks; i++) fprintf(report, " %ld", layouts[i]);
  double size = sums[1] > 0 ? sqrt(sums[1]) : 1;
  if (is_planned) fprintf(report, " | %.1e %.15g %d %d\n", sqrt(sums[0]) / size, sums[2] / size, !sums[3], !sums[4]);
  else fprintf(report, " | null\n");
}

int main(int argc, char **argv) {
  int provided, rank, ranks;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc != 4 || ranks > MOST_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
  is_daring = getenv("DARING") != NULL;
  F(init_threads)();
  F(mpi_init)();
  for (int first = 0; 2 * first < ranks; first++) {
    MPI_Comm group;
    int place, size;
    MPI_Comm_split(MPI_COMM_WORLD, rank < first, -rank, &group);
    MPI_Comm_rank(group, &place);
    MPI_Comm_size(group, &size);
    char path[4096];
    snprintf(path, sizeof path, "%s/%d", argv[3], size);
    FILE *report = place == 0 ? fopen(path, "w") : NULL;
    state = (uint64_t)atol(argv[1]) * 100 + (uint64_t)size;
    for (long left = atol(argv[2]); left > 0; left--) {
      struct problem p = random_problem(size);
      if (report) describe(&p, report);
      solve(&p, group, size, report);
    }
    if (report) fclose(report);
    MPI_Comm_free(&group);
  }
  F(mpi_cleanup)();
  MPI_Finalize();
  return 0;
}
