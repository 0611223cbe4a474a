"""A pytest plugin that runs every test with our backend set, and writes what became of the calls to calls.json."""

import collections
import json
import multiprocessing
from pathlib import Path

import pytest
import scipy.fft
from vastfft import scipy_backend

calls = collections.Counter()
take, by_scipy = scipy_backend._take, scipy_backend._by_scipy


def counting_take(name, args, kwargs):
    try:
        result = take(name, args, kwargs)
    except scipy_backend._Declined as reason:
        calls[str(reason)] += 1
        raise
    except scipy_backend._Faulty:
        # A call that we hold to be wrong must be one that SciPy refuses, or one that transforms nothing.
        try:
            result = by_scipy(getattr(scipy.fft, name), *args, **kwargs)
            calls["no axes" if any(result is x for x in args) else "wrongly left to SciPy"] += 1
        except Exception:
            calls["SciPy raised"] += 1
        raise
    calls["taken"] += 1
    return result


def pytest_configure():
    scipy_backend._take = counting_take


@pytest.fixture(autouse=True)
def backend():
    # Tests compare what their threads and processes compute with their own result, bit for bit. So all need the
    # backend, which a thread has if it is the global one, and a process if it is forked.
    multiprocessing.set_start_method("fork", force=True)
    scipy.fft.set_global_backend(scipy_backend)


def pytest_sessionfinish():
    Path("calls.json").write_text(json.dumps(calls))
