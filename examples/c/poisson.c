// Solves Poisson's equation in a periodic box, on slabs of the program's own.
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <vastfft.h>

enum { N = 32 };

static void check(vastfft_status status) {
    if (status == VASTFFT_OK) return;
    fprintf(stderr, "%s\n", vastfft_last_error());
    exit(1);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const int64_t shape[] = {N, N, N}, first = N * rank / ranks, end = N * (rank + 1) / ranks;
    vastfft_box mine = {{first, 0, 0}, {end, N, N}}, modes;
    vastfft_options options = vastfft_default_options();
    options.layout = VASTFFT_LAYOUT_TRANSPOSED;
    vastfft_plan *plan;
    check(vastfft_plan_create(MPI_COMM_WORLD, 3, shape, VASTFFT_FLOAT64, &mine, NULL, &options, &plan));
    check(vastfft_plan_boxes(plan, NULL, &modes));

    const double spacing = 2 * acos(-1) / N;
    double k[3][N];
    int64_t n[3], count = (end - first) * N * N;
    for (int axis = 0; axis < 3; axis++) {
        n[axis] = modes.end[axis] - modes.start[axis];
        check(vastfft_plan_wavenumbers(plan, axis, spacing, k[axis]));
    }
    double *source = malloc(count * sizeof *source), *u = malloc(count * sizeof *u);
    double complex *spectrum = malloc(n[0] * n[1] * n[2] * sizeof *spectrum);
    for (int64_t i = 0; i < count; i++)
        source[i] = sin((first + i / N / N + 2 * (i / N % N) + 3 * (i % N)) * spacing);

    check(vastfft_forward(plan, source, spectrum));
    for (int64_t i = 0; i < n[0] * n[1] * n[2]; i++) {
        double square = pow(k[0][i / n[2] / n[1]], 2) + pow(k[1][i / n[2] % n[1]], 2) + pow(k[2][i % n[2]], 2);
        spectrum[i] = square > 0 ? spectrum[i] / -square : 0;
    }
    check(vastfft_inverse(plan, spectrum, u));

    double error = 0, largest;
    for (int64_t i = 0; i < count; i++) error = fmax(error, fabs(u[i] + source[i] / 14));
    MPI_Reduce(&error, &largest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("on %d ranks, the largest error is %.1e\n", ranks, largest);

    free(source), free(u), free(spectrum);
    vastfft_plan_destroy(plan);
    MPI_Finalize();
}
