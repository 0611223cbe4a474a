! Lets heat spread in a periodic square, through FFTW's MPI interface.
module fftw
  use, intrinsic :: iso_c_binding
  include 'fftw3-mpi.f03'
end module

program heat
  use mpi
  use fftw
  implicit none
  integer(c_intptr_t), parameter :: n = 48
  real(c_double), parameter :: step = 2 * acos(-1d0) / n, time = 0.1d0
  integer(c_intptr_t) :: room, ys, first_y, xs, first_x, i, j
  complex(c_double_complex), pointer :: u(:, :), spectrum(:, :)
  type(c_ptr) :: memory, forward, back
  integer :: error

  call MPI_Init(error)
  call fftw_mpi_init()
  room = fftw_mpi_local_size_2d_transposed(n, n, MPI_COMM_WORLD, ys, first_y, xs, first_x)
  memory = fftw_alloc_complex(int(room, c_size_t))
  call c_f_pointer(memory, u, [n, ys])
  call c_f_pointer(memory, spectrum, [n, xs])
  forward = fftw_mpi_plan_dft_2d(n, n, u, spectrum, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_MPI_TRANSPOSED_OUT)
  back = fftw_mpi_plan_dft_2d(n, n, spectrum, u, MPI_COMM_WORLD, FFTW_BACKWARD, FFTW_MPI_TRANSPOSED_IN)

  do concurrent (i = 0:n - 1, j = 0:ys - 1)
    u(i + 1, j + 1) = cos(step * (i + 2 * (first_y + j)))
  end do
  call fftw_mpi_execute_dft(forward, u, spectrum)
  ! The spectrum's axes are y and x.
  do concurrent (j = 0:n - 1, i = first_x:first_x + xs - 1)
    spectrum(j + 1, i - first_x + 1) = spectrum(j + 1, i - first_x + 1) / n**2 &
      * exp(-time * (min(i, n - i)**2 + min(j, n - j)**2))
  end do
  call fftw_mpi_execute_dft(back, spectrum, u)

  if (first_y == 0 .and. ys > 0) print '(f14.12, a)', real(u(1, 1)), ' of the wave is left'
  call fftw_destroy_plan(forward)
  call fftw_destroy_plan(back)
  call fftw_free(memory)
  call MPI_Finalize(error)
end program
