! Solves Poisson's equation in a periodic box, on slabs of the program's own that have halos.
program poisson
    use, intrinsic :: iso_fortran_env, only: real64
    use mpi_f08
    use vastfft
    implicit none
    integer, parameter :: n = 32
    real(real64), parameter :: spacing = 2 * acos(-1.0_real64) / n
    real(real64), allocatable :: u(:, :, :), source(:, :, :), kx(:), ky(:), kz(:)
    complex(real64), allocatable :: spectrum(:, :, :)
    real(real64) :: error, largest
    type(vastfft_plan) :: plan
    integer :: rank, ranks, first, last, i, j, k

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    first = n * rank / ranks + 1
    last = n * (rank + 1) / ranks
    call vastfft_plan_create(MPI_COMM_WORLD, [n, n, n], VASTFFT_FLOAT64, plan, &
                             box=vastfft_box([1, 1, first], [n, n, last]), layout=VASTFFT_LAYOUT_TRANSPOSED)
    call vastfft_plan_wavenumbers(plan, 1, spacing, kx)
    call vastfft_plan_wavenumbers(plan, 2, spacing, ky)
    call vastfft_plan_wavenumbers(plan, 3, spacing, kz)

    allocate (source(n, n, first:last), u(n, n, first - 1:last + 1))
    allocate (spectrum(lbound(kx, 1):ubound(kx, 1), lbound(ky, 1):ubound(ky, 1), lbound(kz, 1):ubound(kz, 1)))
    do concurrent (i = 1:n, j = 1:n, k = first:last)
        source(i, j, k) = sin((i + 2 * j + 3 * k) * spacing)
    end do

    call vastfft_forward(plan, source, spectrum)
    do concurrent (j = lbound(ky, 1):ubound(ky, 1), k = lbound(kz, 1):ubound(kz, 1))
        spectrum(:, j, k) = -spectrum(:, j, k) / max(kx**2 + ky(j)**2 + kz(k)**2, 1.0_real64)
    end do
    call vastfft_inverse(plan, spectrum, u(:, :, first:last))

    error = maxval(abs(u(:, :, first:last) + source / 14))
    call MPI_Reduce(error, largest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, 0, MPI_COMM_WORLD)
    if (rank == 0) print '(a, i0, a, es7.1)', 'on ', ranks, ' ranks, the largest error is ', largest

    call vastfft_plan_destroy(plan)
    call MPI_Finalize()
end program
