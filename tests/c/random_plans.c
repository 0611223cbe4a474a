// Seeded random plans and reshapes, against sums by the definition. Every rank draws the same numbers.
#include <complex.h>
#include <math.h>

#include "expect.h"

enum { MOST_AXES = 4, LONGEST = 8, MOST_VALUES = 4096 };
static const double PI = 3.14159265358979323846, GUARD = 777;

static uint64_t state;
static int below(int bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

static int ndim, is_single;

// A whole array, which every rank has.
typedef struct {
    int64_t shape[MOST_AXES];
    int is_complex;
    double complex values[MOST_VALUES];
} Whole;

static int64_t count_of(const int64_t *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < ndim; axis++) count *= shape[axis];
    return count;
}

static void randomise(Whole *whole) {
    for (int64_t at = 0; at < count_of(whole->shape); at++)
        whole->values[at] = (below(257) - 128 + whole->is_complex * I * (below(257) - 128)) / 128;
}

static vastfft_dtype dtype_of(const Whole *whole) {
    if (whole->is_complex) return is_single ? VASTFFT_COMPLEX64 : VASTFFT_COMPLEX128;
    return is_single ? VASTFFT_FLOAT32 : VASTFFT_FLOAT64;
}

// This rank's box after cutting the array in two again and again, but never along a whole axis.
static vastfft_box random_box(const int64_t *shape, const int *whole) {
    vastfft_box boxes[16] = {0};
    memcpy(boxes[0].end, shape, ndim * sizeof *shape);
    for (int made = 1; made < ranks; made++) {
        int cut = below(made), axis = below(ndim);
        if (whole[axis]) continue;
        boxes[made] = boxes[cut];
        boxes[made].start[axis] += below(boxes[cut].end[axis] - boxes[cut].start[axis] + 1);
        boxes[cut].end[axis] = boxes[made].start[axis];
    }
    return boxes[(rank + below(ranks)) % ranks];
}

// A rank's part in its own memory. What is not a value is a guard.
typedef struct {
    vastfft_box box;
    int width;
    int64_t shape[MOST_AXES], strides[MOST_AXES], first, reals;
    void *memory;
} Part;

static double real_at(const Part *part, int64_t at) {
    return is_single ? ((float *)part->memory)[at] : ((double *)part->memory)[at];
}

static void set_real(Part *part, int64_t at, double value) {
    if (is_single) ((float *)part->memory)[at] = value;
    else ((double *)part->memory)[at] = value;
}

static void *first_of(const Part *part) {
    return (char *)part->memory + part->first * part->width * (is_single ? 4 : 8);
}

// Unless it is packed, it is in C or Fortran order, with gaps, and some axes run backwards.
static Part new_part(vastfft_box box, const Whole *whole, int is_packed) {
    Part part = {.box = box, .width = 1 + whole->is_complex};
    int is_fortran = !is_packed && below(2);
    int64_t span = is_packed ? 1 : 1 + below(2);
    for (int step = 0; step < ndim; step++) {
        int axis = is_fortran ? step : ndim - 1 - step, is_backwards = !is_packed && below(4) == 0;
        int64_t len = part.shape[axis] = box.end[axis] - box.start[axis];
        part.strides[axis] = is_backwards ? -span : span;
        part.first += is_backwards && len > 0 ? (len - 1) * span : 0;
        span *= len + (is_packed ? 0 : below(3));
    }
    part.reals = (span + 4) * part.width;
    // With room for any other packed part, to work in place.
    part.memory = malloc((part.reals + 2 * MOST_VALUES) * sizeof(double));
    for (int64_t at = 0; at < part.reals; at++) set_real(&part, at, GUARD);
    return part;
}

// Where a part's value lies in its reals, and in the whole, round which it wraps.
static int64_t locate(const Part *part, const Whole *whole, int64_t number, int64_t *in_whole) {
    int64_t at = part->first, step = 1;
    *in_whole = 0;
    for (int axis = ndim - 1; axis >= 0; number /= part->shape[axis], step *= whole->shape[axis], axis--) {
        int64_t index = number % part->shape[axis], len = whole->shape[axis];
        at += index * part->strides[axis];
        *in_whole += ((part->box.start[axis] + index) % len + len) % len * step;
    }
    return at * part->width;
}

static void fill(Part *part, const Whole *whole) {
    for (int64_t number = 0, in_whole; number < count_of(part->shape); number++) {
        int64_t at = locate(part, whole, number, &in_whole);
        set_real(part, at, creal(whole->values[in_whole]));
        if (whole->is_complex) set_real(part, at + 1, cimag(whole->values[in_whole]));
    }
}

static int holds(const Part *part, const Whole *whole) {
    double largest = 1;
    for (int64_t at = 0; at < count_of(whole->shape); at++) largest = fmax(largest, cabs(whole->values[at]));
    for (int64_t number = 0, in_whole; number < count_of(part->shape); number++) {
        int64_t at = locate(part, whole, number, &in_whole);
        double complex found = real_at(part, at) + (whole->is_complex ? I * real_at(part, at + 1) : 0);
        double complex truth = whole->is_complex ? whole->values[in_whole] : creal(whole->values[in_whole]);
        if (!(cabs(found - truth) <= largest * (is_single ? 1e-5 : 1e-13))) return 0;
    }
    return 1;
}

static int has_its_guards(const Part *part) {
    int64_t guards = 0;
    for (int64_t at = 0; at < part->reals; at++) guards += real_at(part, at) == GUARD;
    return guards >= part->reals - count_of(part->shape) * part->width;
}

static vastfft_options options;
static int kinds[MOST_AXES];
static int64_t lengths[MOST_AXES], modes[MOST_AXES];

static int period(int axis) {
    int n = lengths[axis], kind = kinds[axis];
    return kind == VASTFFT_DCT1 ? 2 * n - 2 : kind == VASTFFT_DST1 ? 2 * n + 2 : kind > VASTFFT_RFFT ? 2 * n : n;
}

// In cycles per period.
static double frequency(int axis, int k) {
    int kept = modes[axis];
    switch (kinds[axis]) {
    case VASTFFT_FFT: return options.shift ? k - kept / 2 : 2 * k < kept ? k : k - kept;
    case VASTFFT_DCT3: case VASTFFT_DCT4: case VASTFFT_DST3: case VASTFFT_DST4: return k + 0.5;
    case VASTFFT_DST1: case VASTFFT_DST2: return k + 1;
    default: return k;
    }
}

// What sample j adds to entry k.
static double complex weight(int axis, int k, int j) {
    int n = lengths[axis];
    double angle = 2 * PI * frequency(axis, k) / period(axis);
    if (j >= n) return 0;
    switch (kinds[axis]) {
    case VASTFFT_DCT1: return (j == 0 || j == n - 1 ? 1 : 2) * cos(angle * j);
    case VASTFFT_DCT2: case VASTFFT_DCT4: return 2 * cos(angle * (j + 0.5));
    case VASTFFT_DCT3: return (j == 0 ? 1 : 2) * cos(angle * j);
    case VASTFFT_DST1: return 2 * sin(angle * (j + 1));
    case VASTFFT_DST2: case VASTFFT_DST4: return 2 * sin(angle * (j + 0.5));
    case VASTFFT_DST3: return (j == n - 1 ? 1 : 2) * sin(angle * (j + 1));
    default: return modes[axis] < n && 2 * fabs(frequency(axis, k)) == modes[axis] ? 0 : cexp(-I * angle * j);
    }
}

// Gives `to`, of which the shape is known, the transform of `from` or its adjoint.
static void by_definition(const Whole *from, Whole *to, int is_adjoint) {
    static Whole before, after;
    before = after = *from;
    for (int axis = 0; axis < ndim; axis++) {
        if (kinds[axis] == VASTFFT_NONE) continue;
        int64_t inner = 1, n = before.shape[axis], m = after.shape[axis] = to->shape[axis];
        for (int later = axis + 1; later < ndim; later++) inner *= before.shape[later];
        double scale = pow(period(axis), options.norm == VASTFFT_NORM_FORWARD ? -1 : options.norm == VASTFFT_NORM_ORTHO ? -0.5 : 0);
        for (int64_t at = 0; at < count_of(after.shape); at++) {
            int k = at / inner % m;
            after.values[at] = 0;
            for (int j = 0; j < n; j++)
                after.values[at] += scale * (is_adjoint ? conj(weight(axis, j, k)) : weight(axis, k, j)) *
                                    before.values[(at / inner / m * n + j) * inner + at % inner];
        }
        before = after;
    }
    memcpy(to->values, after.values, sizeof after.values);
}

// Draws the options and sets the spectrum's shape. Gives whether the transform loses nothing.
static int draw_options(const Whole *signal, Whole *spectrum) {
    int is_plain = below(4) == 0, half = !signal->is_complex && below(2) ? below(ndim) : -1;
    int has_cosines = 0, is_lossless = 1;
    options = vastfft_default_options();
    spectrum->is_complex = signal->is_complex;
    for (int axis = 0; axis < ndim; axis++) {
        int choices[] = {VASTFFT_FFT, axis > 0 ? VASTFFT_NONE : VASTFFT_FFT, VASTFFT_DCT1 + below(4), VASTFFT_DST1 + below(4)};
        kinds[axis] = axis == half ? VASTFFT_RFFT : choices[below(4)];
        lengths[axis] = modes[axis] = signal->shape[axis];
        if (is_plain) {
            kinds[axis] = !signal->is_complex && axis == ndim - 1 ? VASTFFT_RFFT : VASTFFT_FFT;
        } else {
            options.kinds[axis] = kinds[axis];
            options.whole[axis] = axis > 0 && below(5) == 0;
            if (kinds[axis] != VASTFFT_NONE && below(5) == 0)
                options.lengths[axis] = lengths[axis] = modes[axis] = 2 + below(LONGEST - 1);
            if (kinds[axis] != VASTFFT_NONE && below(5) == 0) options.modes[axis] = modes[axis] = 1 + below(lengths[axis]);
        }
        spectrum->shape[axis] = kinds[axis] == VASTFFT_RFFT ? modes[axis] / 2 + 1 : modes[axis];
        spectrum->is_complex |= kinds[axis] == VASTFFT_FFT || kinds[axis] == VASTFFT_RFFT;
        has_cosines |= kinds[axis] > VASTFFT_RFFT;
        is_lossless &= modes[axis] == lengths[axis] && lengths[axis] >= signal->shape[axis];
    }
    options.norm = below(2) ? VASTFFT_NORM_BACKWARD : has_cosines || below(2) ? VASTFFT_NORM_FORWARD : VASTFFT_NORM_ORTHO;
    options.shift = !has_cosines && below(3) == 0;
    options.layout = below(2) ? VASTFFT_LAYOUT_NATURAL : VASTFFT_LAYOUT_TRANSPOSED;
    options.threads = below(3);
    return is_lossless;
}

typedef vastfft_status Packed(vastfft_plan *, const void *, void *);
typedef vastfft_status Strided(vastfft_plan *, const void *, const int64_t *, void *, const int64_t *);

static void try_direction(vastfft_plan *plan, Packed *packed, Strided *strided, const Whole *from, vastfft_box from_box,
                          const Whole *to, vastfft_box to_box) {
    int is_packed = below(2), is_in_place = is_packed && below(2);
    Part input = new_part(from_box, from, is_packed), output = new_part(to_box, to, is_packed), result = output;
    fill(&input, from);
    if (is_in_place) result.memory = input.memory;
    OK(is_packed ? packed(plan, input.memory, result.memory)
                 : strided(plan, first_of(&input), input.strides, first_of(&output), output.strides));
    EXPECT(holds(&result, to));
    EXPECT(is_in_place || (holds(&input, from) && has_its_guards(&input) && has_its_guards(&output)));
    free(input.memory), free(output.memory);
}

static void try_plan(const Whole *signal) {
    static Whole spectrum, back;
    int is_lossless = draw_options(signal, &spectrum);
    vastfft_box given[] = {random_box(signal->shape, options.whole), random_box(spectrum.shape, options.whole)}, boxes[2];
    vastfft_box *signal_box = below(3) ? &given[0] : NULL, *spectrum_box = below(2) ? &given[1] : NULL;
    vastfft_plan *plan;
    OK(vastfft_plan_create(MPI_COMM_WORLD, ndim, signal->shape, dtype_of(signal), signal_box, spectrum_box, &options, &plan));
    OK(vastfft_plan_boxes(plan, &boxes[0], &boxes[1]));
    EXPECT(!signal_box || memcmp(signal_box, &boxes[0], sizeof *boxes) == 0);
    EXPECT(!spectrum_box || memcmp(spectrum_box, &boxes[1], sizeof *boxes) == 0);

    int64_t shape[MOST_AXES];
    double wavenumbers[LONGEST];
    OK(vastfft_plan_spectrum_shape(plan, shape));
    for (int axis = 0; axis < ndim; axis++) {
        int64_t first = boxes[1].start[axis], len = boxes[1].end[axis] - first;
        EXPECT(shape[axis] == spectrum.shape[axis] && (!options.whole[axis] || len == shape[axis] || len == 0));
        if (kinds[axis] == VASTFFT_NONE) continue;
        OK(vastfft_plan_wavenumbers(plan, axis, 0.5, wavenumbers));
        for (int k = 0; k < len; k++) EXPECT(fabs(wavenumbers[k] - 4 * PI * frequency(axis, first + k) / period(axis)) < 1e-12);
    }

    by_definition(signal, &spectrum, 0);
    try_direction(plan, vastfft_forward, vastfft_forward_strided, signal, boxes[0], &spectrum, boxes[1]);
    if (is_lossless) try_direction(plan, vastfft_inverse, vastfft_inverse_strided, &spectrum, boxes[1], signal, boxes[0]);
    randomise(&spectrum);
    back = *signal;
    by_definition(&spectrum, &back, 1);
    try_direction(plan, vastfft_adjoint, vastfft_adjoint_strided, &spectrum, boxes[1], &back, boxes[0]);

    vastfft_seconds seconds;
    OK(vastfft_plan_seconds(plan, &seconds));
    EXPECT(seconds.compute + seconds.exchange + seconds.wait > 0 && strlen(vastfft_plan_steps(plan)) > 0);
    vastfft_plan_destroy(plan);
}

static void try_reshape(const Whole *whole) {
    const int none[MOST_AXES] = {0}, has_halos = below(2), is_packed = below(2);
    vastfft_box held = random_box(whole->shape, none), wanted = has_halos ? held : random_box(whole->shape, none);
    for (int axis = 0; has_halos && axis < ndim; axis++) wanted.start[axis] -= below(3), wanted.end[axis] += below(3);
    vastfft_reshape *reshape;
    OK(vastfft_reshape_create(MPI_COMM_WORLD, ndim, whole->shape, dtype_of(whole), &held, &wanted, NULL, &reshape));
    Part input = new_part(held, whole, is_packed), output = new_part(wanted, whole, is_packed), inner = output;
    if (!is_packed) {
        fill(&input, whole);
        OK(vastfft_reshape_run_strided(reshape, first_of(&input), input.strides, first_of(&output), output.strides));
        EXPECT(has_its_guards(&output));
    } else if (has_halos) {
        inner.box = held;
        for (int axis = 0; axis < ndim; axis++) {
            inner.shape[axis] = input.shape[axis];
            inner.first += (held.start[axis] - wanted.start[axis]) * output.strides[axis];
        }
        fill(&inner, whole);
        OK(vastfft_fill_halos(reshape, output.memory));
    } else {
        inner = input, inner.memory = output.memory;
        fill(&inner, whole);
        OK(vastfft_reshape_run(reshape, output.memory, output.memory));
    }
    EXPECT(holds(&output, whole));
    free(input.memory), free(output.memory);
    vastfft_reshape_destroy(reshape);
}

int main(int argc, char **argv) {
    static Whole signal;
    start();
    for (seed = 0; seed < atoi(argv[argc - 1]); seed++) {
        state = 1000 * seed + ranks;
        ndim = 1 + below(MOST_AXES), is_single = below(2), signal.is_complex = below(2);
        for (int axis = 0; axis < ndim; axis++) signal.shape[axis] = 2 + below(LONGEST - 1);
        randomise(&signal);
        try_plan(&signal);
        try_reshape(&signal);
    }
    if (rank == 0) printf("%d passed\n", seed);
    MPI_Finalize();
}
