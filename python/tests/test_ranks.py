"""The package under mpirun: its results, and how it starts and ends MPI."""

import subprocess

import pytest
import vastfft


def test_plans_alone(on_ranks):
    on_ranks("plans.py", ranks=1)


@pytest.mark.parametrize("with_mpi4py", ["", "yes"])
def test_plans_and_files_on_three_ranks(on_ranks, with_mpi4py):
    on_ranks("plans.py", "commands.py", ranks=3, env={"WITH_MPI4PY": with_mpi4py})


@pytest.mark.parametrize("ranks", [1, 4, 5])
def test_plans_on_the_callers_boxes(on_ranks, ranks):
    on_ranks("boxes.py", ranks=ranks)


def test_the_bundled_hdf5_exports_nothing_that_could_meet_h5pys():
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", vastfft._native.__file__], text=True)
    assert [line.split()[-1] for line in listed.splitlines()] == ["PyInit__native"]


def test_one_process_needs_neither_mpi_nor_any_optional_package(python):
    python("""
        import sys
        sys.modules.update(dict.fromkeys(["mpi4py", "scipy", "jax", "typing_extensions"]))
        import vastfft
        plan = vastfft.Plan((4, 6), "complex64")
        plan.forward(plan.empty())
        assert not vastfft._native.mpi_has_started()
    """)


@pytest.mark.parametrize("comm", ["None", "MPI.COMM_WORLD", "MPI.COMM_WORLD.Split(0)"])
@pytest.mark.parametrize("first", ["vastfft.Ranks()", "from mpi4py import MPI"])
def test_a_rank_that_leaves_early_fails_the_others_calls(python, first, comm):
    source = f"""
        import sys, vastfft
        {first}
        from mpi4py import MPI
        idle, ranks = vastfft.Ranks(MPI.COMM_WORLD.Dup()), vastfft.Ranks({comm})
        if ranks.rank == 1:
            sys.exit()
        ranks.sum(1)
    """
    # The pieces of two ranks' tracebacks may be interleaved.
    stderr = python(source, ranks=3, code=1, timeout=40).stderr
    assert "RuntimeError" in stderr and "another rank has left the program" in stderr


def test_ranks_may_end_at_different_times_and_in_different_ways(python):
    source = """
        import sys, vastfft
        from mpi4py import MPI
        rank, copy = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Dup()
        plan, half = vastfft.Plan((4, 6), comm=copy), vastfft.Ranks(MPI.COMM_WORLD.Split(rank > 0))
        copy.Free()
        if rank == 0:
            sys.exit()
        if rank == 1:
            del plan
        assert half.sum(1) == 2
        if rank == 2:
            MPI.Finalize()
    """
    python(source, ranks=3, timeout=40)


def test_a_failed_message_ends_the_job_though_mpi4py_only_returns_codes(python, tmp_path):
    (tmp_path / "short.c").write_text("""
        #include <mpi.h>
        int MPI_Irecv(void *to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm ranks, MPI_Request *request) {
            return PMPI_Irecv(to, count / 2, type, peer, tag, ranks, request);
        }
    """)
    subprocess.run(["mpicc", "-shared", "-fPIC", "short.c", "-o", "short.so"], check=True)
    source = """
        import ctypes
        ctypes.CDLL("./short.so", ctypes.RTLD_GLOBAL)
        from mpi4py import MPI
        import vastfft
        plan = vastfft.Plan((24, 24), comm=MPI.COMM_WORLD)
        print("planned", flush=True)
        plan.forward(plan.empty())
        print("transformed")
    """
    finished = python(source, ranks=2, code=None, timeout=40)
    assert finished.code != 0 and "planned" in finished.stdout and "transformed" not in finished.stdout


def test_an_uncaught_exception_ends_ranks_that_wait_elsewhere(python):
    source = """
        from mpi4py import MPI
        import vastfft
        vastfft.Plan((4, 6), "complex64", comm=MPI.COMM_WORLD)
        if MPI.COMM_WORLD.rank == 1:
            raise OSError("only here")
        MPI.COMM_WORLD.Barrier()
    """
    assert "OSError: only here" in python(source, ranks=2, code=1, timeout=40).stderr


def test_mpi4py_may_join_later_and_end_mpi_itself(python):
    source = """
        import pytest, vastfft
        plan = vastfft.Plan((4, 6), "complex64")
        u = plan.empty()
        from mpi4py import MPI
        assert MPI.COMM_WORLD.allreduce(u.local.size) == 24
        # More than some MPIs have, if each kept its duplicate.
        for _ in range(3000):
            comm = MPI.COMM_SELF.Dup()
            alone = vastfft.Ranks(comm)
            comm.Free()
        assert alone.sum(5) == 5
        with pytest.raises(ValueError, match="null"):
            vastfft.Ranks(comm)
        with pytest.raises(TypeError, match="intracommunicator"):
            vastfft.Ranks(0)
        MPI.Finalize()
        with pytest.raises(RuntimeError, match="MPI has ended"):
            plan.forward(u)
        u.local[...] = 1
    """
    python(source, ranks=2)


def test_mpi4py_that_is_unfit_is_refused(python):
    source = """
        import concurrent.futures, mpi4py, pytest, vastfft
        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
        ranks = vastfft.Ranks(MPI.COMM_WORLD)
        with pytest.raises(RuntimeError, match="main thread only"):
            concurrent.futures.ThreadPoolExecutor().submit(ranks.sum, 1).result()
        MPI.Get_library_version = lambda: "Another MPI 1.0"
        with pytest.raises(RuntimeError, match="another MPI library"):
            vastfft.Ranks(MPI.COMM_WORLD)
    """
    python(source, ranks=2)
