"""nufft1 and nufft2 beside FINUFFT, both on 2 threads, at no more than FINUFFT's measured error."""

import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import finufft
import numpy as np
from runner import Bench

THREADS = 2
EPS = 1e-5
CAP_BYTES = 512 << 20
SAMPLES_PER_SPOKE = 486
# FINUFFT's fine grid over its modes: its own choice, and the two that it has tuned.
UPSAMPLINGS = [0.0, 2.0, 1.25]
# The transforms on which the settings are chosen.
TRIAL_STACK = 8


@dataclass(frozen=True)
class Case:
    kind: int
    layout: str
    stack: int
    count: int
    modes: tuple[int, ...]
    # If given, vastfft keeps to these vector instructions, and its time is that of the whole command.
    simd: str | None = None

    @property
    def name(self) -> str:
        if self.simd:
            return f"files-{self.simd}"
        return f"{self.layout if self.stack > 1 else 'single'}-{self.kind}"

    def points(self) -> np.ndarray:
        if self.layout == "uniform":
            return np.random.default_rng(0).uniform(-np.pi, np.pi, (self.count, 3)).astype(np.float32)
        # Spokes through the centre, whose directions lie on a golden spiral over half a sphere.
        spokes = np.arange(self.count // SAMPLES_PER_SPOKE)
        height, azimuth = (spokes + 0.5) / len(spokes), spokes * np.pi * (3 - np.sqrt(5))
        across = np.sqrt(1 - height**2)
        directions = np.stack([across * np.cos(azimuth), across * np.sin(azimuth), height], axis=1)
        radii = np.linspace(-np.pi, np.pi, SAMPLES_PER_SPOKE, endpoint=False)
        return np.asarray(directions[:, None] * radii[:, None], np.float32).reshape(-1, 3)

    def shapes(self, stack: int) -> list[tuple[int, ...]]:
        """Of the input and of the output."""
        return [(stack, self.count), (stack, *self.modes)][:: 1 if self.kind == 1 else -1]

    def noise(self) -> np.ndarray:
        shape = self.shapes(self.stack)[0]
        parts = np.random.default_rng(1).random((*shape, 2), np.float32)
        parts -= 0.5
        return parts.view(np.complex64).reshape(shape)


CASES = [Case(kind, layout, 683, 595_350, (32, 32, 32)) for layout in ("uniform", "radial") for kind in (1, 2)]
CASES += [Case(kind, "uniform", 1, 10**7, (128, 128, 128)) for kind in (1, 2)]
CASES += [Case(1, "uniform", 128, 595_350, (32, 32, 32), simd) for simd in ("widest", "avx2")]


class Contest:
    """Each run gives its seconds, and leaves the relative L2 error of its first and last transforms."""

    def __init__(self, bench: Bench, case: Case, folder: Path, points: np.ndarray, given: np.ndarray) -> None:
        self.bench, self.case, self.given = bench, case, given
        self.files = [folder / f"{name}.npy" for name in ("points", "input", "output")]
        for path, array in zip(self.files, (points, given), strict=False):
            np.save(path, array)
        self.columns = np.ascontiguousarray(points.T)
        self.judged = sorted({0, len(given) - 1})
        plan = finufft.Plan(case.kind, case.modes, len(self.judged), 1e-9, dtype="complex128")
        plan.setpts(*self.columns.astype(np.float64))
        self.truth = plan.execute(given[self.judged].astype(np.complex128))
        self.errors: dict[str, float] = {}
        self.reports: list[Any] = []

    def judge(self, name: str, result: np.ndarray) -> None:
        self.errors[name] = float(np.linalg.norm(result[self.judged] - self.truth) / np.linalg.norm(self.truth))

    def finufft(self, upsampling: float) -> float:
        # Filled, so that its pages are not faulted in on FINUFFT's time.
        result = np.ones(self.case.shapes(len(self.given))[1], np.complex64)
        options: dict[str, Any] = {"nthreads": THREADS, "upsampfac": upsampling, "allow_tol_too_small": 1}
        start = time.perf_counter()
        plan = finufft.Plan(
            self.case.kind, self.case.modes, len(self.given), EPS, dtype="complex64", showwarn=0, **options
        )
        plan.setpts(*self.columns)
        plan.execute(self.given, out=result)
        seconds = time.perf_counter() - start
        self.judge("FINUFFT", result)
        return seconds

    def vastfft(self, eps: float) -> float:
        modes = ["--modes", ",".join(map(str, self.case.modes))] if self.case.kind == 1 else []
        cap = ["--memory", CAP_BYTES] if self.case.stack > 1 else []
        flags = [*modes, *cap, "--eps", eps, "--threads", THREADS, "--json"]
        command, start = [self.bench.vastfft, f"nufft{self.case.kind}", *self.files, *flags], time.perf_counter()
        self.reports.append(self.bench.json(command, **({"VASTFFT_SIMD": "avx2"} if self.case.simd == "avx2" else {})))
        seconds = time.perf_counter() - start
        self.judge("vastfft", np.load(self.files[-1], mmap_mode="r"))
        self.files[-1].unlink()
        if cap and self.reports[-1]["peak_bytes_per_rank"] > CAP_BYTES:
            sys.exit(f"error: {self.case.name} went over its --memory")
        return seconds if self.case.simd else float(self.reports[-1]["seconds"]["transform"])


def settings(trial: Contest) -> tuple[float, float]:
    """FINUFFT's fastest upsampling that meets the tolerance, and the coarsest eps at which vastfft errs no more."""
    tried = [(trial.finufft(upsampling), trial.errors["FINUFFT"], upsampling) for upsampling in UPSAMPLINGS]
    for seconds, error, upsampling in tried:
        print(f"  trial of FINUFFT, upsampfac {upsampling}: {seconds:.3g} s, error {error:.2e}", file=sys.stderr)
    _, error, upsampling = min(entry for entry in tried if entry[1] <= 5 * EPS)
    for eps in (10 * EPS, EPS, EPS / 10):
        trial.vastfft(eps)
        if trial.errors["vastfft"] <= error:
            return upsampling, eps
    sys.exit(f"error: vastfft does not reach FINUFFT's error of {error:.1e}")


def measure(bench: Bench, case: Case) -> list[str]:
    print(case.name, file=sys.stderr)
    points, given = case.points(), case.noise()
    with tempfile.TemporaryDirectory(dir=bench.kept) as folder:
        contest = Contest(bench, case, Path(folder), points, given[:TRIAL_STACK])
        upsampling, eps = settings(contest)
        if case.stack > TRIAL_STACK:
            contest = Contest(bench, case, Path(folder), points, given)
        contest.reports.clear()
        contenders = {"FINUFFT": lambda: contest.finufft(upsampling), "vastfft": lambda: contest.vastfft(eps)}
        times = bench.alternate(contenders, 1 if case.stack > TRIAL_STACK else 3)
    if contest.errors["vastfft"] > contest.errors["FINUFFT"]:
        sys.exit(f"error: vastfft is less exact than FINUFFT: {contest.errors}")
    return [
        f"`{case.name}`",
        *(f"{contest.errors[name]:.1e}" for name in times),
        *(f"{seconds:.3g}" for seconds in times.values()),
        f"{times['FINUFFT'] / times['vastfft']:.2f}",
        f"{np.median([report['seconds']['total'] for report in contest.reports]):.3g}",
        str(max(report["peak_bytes_per_rank"] for report in contest.reports) >> 20),
    ]


def run(bench: Bench) -> None:
    """With --record, the cases that --case leaves out keep the results of their last recorded run."""
    rows = []
    for case in CASES:
        kept = bench.kept / f"nufft-{case.name}.json"
        if case.name in bench.cases or not bench.cases:
            rows.append(measure(bench, case))
            if bench.record:
                kept.write_text(json.dumps(rows[-1]))
        elif bench.record and kept.exists():
            rows.append(json.loads(kept.read_text()))
    header = ["Case", "FINUFFT's error", "vastfft's error", f"FINUFFT {finufft.__version__} (s)", "vastfft (s)"]
    asked, bench.record = bench.record, bench.record and len(rows) == len(CASES)
    bench.table("nufft", [*header, "Speed-up", "File to file (s)", "Peak (MiB)"], rows)
    if asked and not bench.record:
        print("the docs are written once every case has been recorded", file=sys.stderr)
    bench.record = asked
