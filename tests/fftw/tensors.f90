! Real transforms of 3 x 3 tensors in single precision, as a solver for crystals makes them, against the closed form.
module fftw
  use, intrinsic :: iso_c_binding
  include 'fftw3-mpi.f03'
end module

program tensors
  use mpi_f08
  use fftw
  implicit none
  integer(c_intptr_t), parameter :: nx = 10, ny = 7, nz = 5, half = 6, nine = 9, any = FFTW_MPI_DEFAULT_BLOCK
  real, parameter :: turn = 2 * acos(-1.0)
  integer(c_intptr_t) :: room, zs, first_z, ys, first_y, t, x, y, z
  real(c_float), pointer :: field(:, :, :, :)
  real(c_float), allocatable :: start(:, :, :, :)
  complex(c_float_complex), pointer :: spectrum(:, :, :, :)
  type(c_ptr) :: memory, forward, back
  integer :: comm

  call MPI_Init()
  call fftwf_mpi_init()
  comm = MPI_COMM_WORLD%MPI_VAL
  call fftwf_mpi_broadcast_wisdom(comm)
  room = fftwf_mpi_local_size_many_transposed(3, [nz, ny, half], nine, any, any, comm, zs, first_z, ys, first_y)
  memory = fftwf_alloc_complex(int(room, c_size_t))
  call c_f_pointer(memory, field, [nine, 2 * half, ny, zs])
  call c_f_pointer(memory, spectrum, [nine, half, nz, ys])
  forward = fftwf_mpi_plan_many_dft_r2c(3, [nz, ny, nx], nine, any, any, field, spectrum, comm, FFTW_MPI_TRANSPOSED_OUT)
  back = fftwf_mpi_plan_many_dft_c2r(3, [nz, ny, nx], nine, any, any, spectrum, field, comm, FFTW_MPI_TRANSPOSED_IN)
  call fftwf_mpi_gather_wisdom(comm)

  do concurrent (t = 1:nine, x = 1:nx, y = 1:ny, z = 1:zs)
    field(t, x, y, z) = real(t) &
      * cos(turn * (real(x - 1) / nx + real(3 * (y - 1)) / ny + real(2 * (first_z + z - 1)) / nz))
  end do
  allocate (start, source=field(:, :nx, :, :))
  call fftwf_mpi_execute_dft_r2c(forward, field, spectrum)
  do y = 1, ys
    do z = 1, nz
      do x = 1, half
        do t = 1, nine
          if (abs(spectrum(t, x, z, y) - merge(175 * real(t), 0.0, all([x, first_y + y, z] == [2, 4, 3]))) > 0.01) &
            error stop 1
        end do
      end do
    end do
  end do
  call fftwf_mpi_execute_dft_c2r(back, spectrum, field)
  if (count(abs(field(:, :nx, :, :) / 350 - start) > 1e-4) > 0) error stop 2

  call MPI_Barrier(MPI_COMM_WORLD)
  if (first_z == 0 .and. zs > 0) print '(a)', 'passed'
  call fftwf_destroy_plan(forward)
  call fftwf_destroy_plan(back)
  call fftwf_mpi_cleanup()
  call MPI_Finalize()
end program
