/* Lets heat spread in a periodic box, through FFTW's MPI interface. */
#include <fftw3-mpi.h>
#include <math.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  const ptrdiff_t n = 48, half = n / 2 + 1;
  const double step = 2 * acos(-1.0) / n, time = 0.1;
  ptrdiff_t xs, first_x, ys, first_y;
  ptrdiff_t room = fftw_mpi_local_size_3d_transposed(n, n, half, MPI_COMM_WORLD, &xs, &first_x, &ys, &first_y);
  fftw_complex *spectrum = fftw_alloc_complex(room);
  double *u = (double *)spectrum;
  fftw_plan forward = fftw_mpi_plan_dft_r2c_3d(n, n, n, u, spectrum, MPI_COMM_WORLD, FFTW_MPI_TRANSPOSED_OUT);
  fftw_plan back = fftw_mpi_plan_dft_c2r_3d(n, n, n, spectrum, u, MPI_COMM_WORLD, FFTW_MPI_TRANSPOSED_IN);

  /* Real rows are padded to 2 * half values. */
  for (ptrdiff_t row = 0; row < xs * n; row++)
    for (ptrdiff_t z = 0; z < n; z++) u[row * 2 * half + z] = sin(step * (first_x + row / n + 2 * (row % n) + 3 * z));
  fftw_execute(forward);
  /* The spectrum's axes are y, x and z. */
  for (ptrdiff_t i = 0; i < ys * n * half; i++) {
    double ky = remainder(first_y + i / half / n, n), kx = remainder(i / half % n, n), kz = i % half;
    double factor = exp(-time * (kx * kx + ky * ky + kz * kz)) / (n * n * n);
    spectrum[i][0] *= factor, spectrum[i][1] *= factor;
  }
  fftw_execute(back);

  if (first_x == 0 && xs > 0) printf("%.12f of the wave is left\n", u[1] / sin(3 * step));
  fftw_destroy_plan(forward);
  fftw_destroy_plan(back);
  fftw_free(spectrum);
  MPI_Finalize();
  return 0;
}
