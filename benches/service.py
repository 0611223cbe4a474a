"""Many small jobs on 2 ranks: through the service, with and without packing, and with one mpirun each."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.fft
from runner import Bench

RANKS = 2
JOBS = 200
OPS = ["fft", "rfft", "dct", "ifft"]
SHAPES = [(128, 128), (256, 300), (512, 512), (48, 64, 64), (1000, 1000), (30000,), (96, 96, 96)]


class Contest:
    def __init__(self, bench: Bench, folder: Path) -> None:
        self.bench, self.folder = bench, folder
        for number, shape in enumerate(SHAPES):
            np.save(folder / f"{number}.npy", np.random.default_rng(number).random(shape, np.float32))

    def jobs(self, keys: str = "") -> list[Path]:
        (self.folder / "out").mkdir()
        paths = [self.folder / f"{job}.toml" for job in range(JOBS)]
        for job, path in enumerate(paths):
            files = f'input = "{job % len(SHAPES)}.npy"\noutput = "out/{job}.npy"\n'
            path.write_text(f'{files}{keys}[[step]]\nop = "{OPS[job % len(OPS)]}"\n')
        return paths

    def judge(self) -> None:
        for job in range(JOBS):
            truth = getattr(scipy.fft, f"{OPS[job % len(OPS)]}n")(np.load(self.folder / f"{job % len(SHAPES)}.npy"))
            if not np.linalg.norm(np.load(self.folder / f"out/{job}.npy") - truth) <= 2e-6 * np.linalg.norm(truth):
                sys.exit(f"error: the result of job {job} is not SciPy's")
        shutil.rmtree(self.folder / "out")

    def launches(self) -> float:
        jobs, began = self.jobs(), time.perf_counter()
        for job in jobs:
            self.bench.json(self.bench.launch(RANKS, self.bench.vastfft, "run", job, "--json"))
        seconds = time.perf_counter() - began
        self.judge()
        return seconds

    def service(self, keys: str = "") -> float:
        """From the first submission to the service's exit."""
        jobs, queue, began = self.jobs(keys), self.folder / "queue", time.perf_counter()
        for job in jobs:
            self.bench.json([self.bench.vastfft, "submit", queue, job, "--json"])
        self.bench.json(self.bench.launch(RANKS, self.bench.vastfft, "serve", queue, "--idle-exit", 0, "--json"))
        seconds = time.perf_counter() - began
        self.judge()
        shutil.rmtree(queue)
        return seconds


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.kept) as folder:
        contest = Contest(bench, Path(folder))
        services = {
            "The service, each job on both ranks": lambda: contest.service(f"grid = [{RANKS}]\n"),
            "The service, packing": contest.service,
        }
        launches = contest.launches()
        seconds = {"One `mpirun` each": launches} | bench.alternate(services)
    rows = [[name, f"{value:.2f} s", f"{launches / value:.1f}x"] for name, value in seconds.items()]
    bench.table("service", [f"{JOBS} jobs", "Time", "Speed-up"], rows)
