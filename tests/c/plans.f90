! On 3 ranks, with the handles of `use mpi`: the module against sums by the definition, and its errors.
! It ends with a bad call that has no status.
program plans
    use, intrinsic :: iso_fortran_env
    use mpi
    use vastfft
    implicit none
    real(real64), parameter :: pi = acos(-1.0_real64)
    integer :: rank, status
    type(vastfft_plan) :: plan

    call vastfft_plan_create(MPI_COMM_WORLD, [4], VASTFFT_FLOAT64, plan, status=status)
    call expect(status == VASTFFT_ERROR_MPI, 'before MPI_Init')
    call MPI_Init(status)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
    call sections_with_a_kind_for_each_axis()
    call in_place_on_a_component()
    call modes_lengths_and_adjoint()
    call halos_and_reshapes()
    call errors_in_fortrans_terms()
    call MPI_Barrier(MPI_COMM_WORLD, status)
    if (rank == 0) print '(a)', 'passed'
    call vastfft_plan_create(MPI_COMM_WORLD, [4, 0], VASTFFT_FLOAT64, plan)
    print '(a)', 'went on'

contains

    subroutine expect(condition, what)
        logical, intent(in) :: condition
        character(*), intent(in) :: what

        if (condition) return
        write (error_unit, *) 'wrong: ', what, '; last error: ', vastfft_last_error()
        error stop
    end subroutine

    subroutine expect_error(words)
        character(*), intent(in) :: words

        call expect(status == VASTFFT_ERROR_INVALID .and. index(vastfft_last_error(), words) > 0, words)
    end subroutine

    elemental real(real64) function sample(i, j, k)
        integer, intent(in) :: i, j, k

        sample = sin(1.3_real64 * i * i + 0.7_real64 * j * i + 2.9_real64 * k * j + k)
    end function

    ! What sample j adds to entry k.
    elemental complex(real64) function wave(k, j, n)
        integer, intent(in) :: k, j, n

        wave = exp(cmplx(0, -2 * pi * (k - 1) * (j - 1) / n, real64))
    end function

    subroutine sections_with_a_kind_for_each_axis()
        real(real64) :: p(0:6, 0:5, 2 * rank:2 * rank + 3), before(0:6, 0:5, 2 * rank:2 * rank + 3)
        complex(real64) :: spectrum(2, rank + 1:rank + 1, 4, 6), truth
        integer(int64), allocatable :: whole_shape(:)
        type(vastfft_seconds) :: seconds
        integer :: i, j, k, b, c, first

        first = 2 * rank + 1
        call vastfft_plan_create(MPI_COMM_WORLD, [5, 4, 6], VASTFFT_FLOAT64, plan, &
                                 box=vastfft_box([1, 1, first], [5, 4, first + 1]), &
                                 spectrum_box=vastfft_box([rank + 1, 1, 1], [rank + 1, 4, 6]), &
                                 kinds=[VASTFFT_AUTO, VASTFFT_DCT2, VASTFFT_AUTO], whole=[2], threads=2)
        call vastfft_plan_spectrum_shape(plan, whole_shape)
        call expect(all(whole_shape == [3, 4, 6]), 'the first axis is halved')
        p = 7
        do concurrent (i = 1:5, j = 1:4, k = first:first + 1)
            p(i, j, k) = sample(i, j, k)
        end do
        before = p
        spectrum = 7
        call vastfft_forward(plan, p(1:5, 1:4, first:first + 1), spectrum(2, :, :, 6:1:-1))
        do c = 1, 6
            do b = 1, 4
                truth = sum([(((sample(i, j, k) * wave(rank + 1, i, 5) * 2 * cos(pi * (b - 1) * (j - 0.5_real64) / 4) &
                                * wave(c, k, 6), i = 1, 5), j = 1, 4), k = 1, 6)])
                call expect(abs(spectrum(2, rank + 1, b, 7 - c) - truth) < 1e-12, 'forward')
            end do
        end do
        p(1:5, 1:4, first:first + 1) = 0
        call vastfft_inverse(plan, spectrum(2, :, :, 6:1:-1), p(1:5, 1:4, first:first + 1))
        call expect(all(abs(p - before) < 1e-14) .and. all(abs(spectrum(1, :, :, :) - 7) < 1e-14), 'inverse')
        call vastfft_plan_seconds(plan, seconds)
        call expect(seconds%compute > 0, 'seconds')
        call expect(len(vastfft_plan_steps(plan)) > 0, 'steps')
        call vastfft_plan_destroy(plan)
    end subroutine

    subroutine in_place_on_a_component()
        type cell
            real(real32) :: other = 7
            complex(real32) :: value
        end type
        type(cell), allocatable :: cells(:)
        type(vastfft_box) :: mine
        integer :: i, j, first, last

        call vastfft_plan_create(MPI_COMM_WORLD, [30_int64], VASTFFT_COMPLEX64, plan, norm=VASTFFT_NORM_ORTHO)
        call vastfft_plan_boxes(plan, mine)
        first = int(mine%lower(1))
        last = int(mine%upper(1))
        allocate (cells(first:last))
        cells%value = [(cmplx(sample(j, 1, 1), sample(j, 2, 2), real32), j = first, last)]
        call vastfft_forward(plan, cells%value)
        do i = first, last
            call expect(abs(cells(i)%value * sqrt(30.0) - sum([(cmplx(sample(j, 1, 1), sample(j, 2, 2), real64) &
                                                                * wave(i, j, 30), j = 1, 30)])) < 1e-4, 'in place')
        end do
        call expect(all(abs(cells%other - 7) < 1e-6), 'the other component')
        call vastfft_plan_destroy(plan)
    end subroutine

    ! Rank 0 has it all. The spectrum's three entries are the frequencies -1, 0 and 1 of 8 samples.
    subroutine modes_lengths_and_adjoint()
        complex(real64), allocatable :: signal(:, :), spectrum(:, :)
        real(real64), allocatable :: wavenumbers(:)
        integer :: j, held

        held = merge(2, 0, rank == 0)
        call vastfft_plan_create(MPI_COMM_WORLD, [2, 6], VASTFFT_COMPLEX128, plan, vastfft_box([1, 1], [held, 6]), &
                                 vastfft_box([1, 1], [held, 3]), kinds=[VASTFFT_NONE, VASTFFT_FFT], lengths=[0, 8], &
                                 modes=[0, 3], shift=.true.)
        call vastfft_plan_wavenumbers(plan, 2, 0.25_real64, wavenumbers)
        call expect(all(abs(wavenumbers - [-pi, 0 * pi, pi]) < 1e-14), 'wavenumbers')
        allocate (signal(held, 6), spectrum(held, 3))
        spectrum = 0
        spectrum(:, 3) = 1
        call vastfft_adjoint(plan, spectrum, signal)
        if (rank == 0) call expect(all(abs(signal(2, :) - conjg(wave(2, [(j, j = 1, 6)], 8))) < 1e-14), 'adjoint')
        call vastfft_plan_wavenumbers(plan, 1, 1.0_real64, wavenumbers, status)
        call expect_error('axis 1 is not transformed')
        call vastfft_plan_wavenumbers(plan, 0, 1.0_real64, wavenumbers, status)
        call expect_error('the axes are 1 to 2, and not 0')
        call vastfft_plan_destroy(plan)
    end subroutine

    subroutine halos_and_reshapes()
        real(real64) :: cells(0:5, rank:rank + 2), truth(0:5, rank:rank + 2), moved(0:5, rank:rank + 2)
        type(vastfft_reshape) :: halos
        integer :: i, j

        call vastfft_reshape_create(MPI_COMM_WORLD, [4, 3], VASTFFT_FLOAT64, halos, &
                                    vastfft_box([1, rank + 1], [4, rank + 1]), vastfft_box(lbound(cells), ubound(cells)))
        do concurrent (i = 0:5, j = rank:rank + 2)
            truth(i, j) = sample(modulo(i - 1, 4) + 1, modulo(j - 1, 3) + 1, 1)
        end do
        cells = 7
        cells(1:4, rank + 1) = truth(1:4, rank + 1)
        call vastfft_reshape_run(halos, cells(1:4, rank + 1:rank + 1), moved)
        call vastfft_fill_halos(halos, cells)
        call expect(all(abs(cells - truth) < 1e-15) .and. all(abs(moved - truth) < 1e-15), 'halos')
        call vastfft_reshape_destroy(halos)
    end subroutine

    subroutine errors_in_fortrans_terms()
        real(real64) :: signal(4, 2)
        complex(real64) :: spectrum(3, 2)
        type(vastfft_box) :: mine, unset

        mine = vastfft_box([1, 2 * rank + 1], [4, 2 * rank + 2])
        call create(vastfft_box([1, merge(2, 2 * rank + 1, rank == 1)], mine%upper))
        call expect_error('shape 4x6: those of ranks 0 and 1 overlap, in (1:4, 2:2)')
        call create(vastfft_box(mine%lower, [4, merge(3, 2 * rank + 2, rank == 1)]))
        call expect_error('gap at index [1, 4]')
        call create(vastfft_box([0, 1], [4, 6]))
        call expect_error('starts before the array along axis 1')
        call create(unset)
        call expect_error('0 lower bounds are given for 2 axes')
        call vastfft_plan_create(MPI_COMM_WORLD, [4, 6], VASTFFT_FLOAT64, plan, mine, whole=[2], status=status)
        call expect_error('axis 2 is to stay whole')
        call vastfft_plan_create(MPI_COMM_WORLD, [4, 6], VASTFFT_FLOAT64, plan, modes=[5, 6], status=status)
        call expect_error('axis 1: its number of modes is 5')
        call vastfft_plan_create(MPI_COMM_NULL, [4, 6], VASTFFT_FLOAT64, plan, status=status)
        call expect_error('communicator is null')
        signal = 0
        call vastfft_forward(plan, signal, spectrum, status)
        call expect_error('never created')
        call create(mine)
        call vastfft_forward(plan, signal(:merge(3, 4, rank == 2), :), spectrum, status)
        call expect_error('input on rank 2 has shape [3, 2], where its box has [4, 2]')
        call vastfft_forward(plan, signal, status)
        call expect_error('holds float64 values, where complex128 are due')
        call vastfft_forward(plan, signal, spectrum, status)
        call expect(status == VASTFFT_OK, 'going on')
        call vastfft_plan_destroy(plan)
    end subroutine

    subroutine create(box)
        type(vastfft_box), intent(in) :: box

        call vastfft_plan_create(MPI_COMM_WORLD, [4, 6], VASTFFT_FLOAT64, plan, box, &
                                 vastfft_box([1, 2 * rank + 1], [3, 2 * rank + 2]), status=status)
    end subroutine
end program
