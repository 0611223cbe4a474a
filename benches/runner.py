"""Times vastfft and its peers in turn. Each other file of this folder is a benchmark, with a function run(bench)."""

import argparse
import importlib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"


@dataclass
class Bench:
    vastfft: Path
    record: bool
    # What the user asked for, if anything.
    rounds: int | None
    cases: list[str]

    @property
    def kept(self) -> Path:
        """A folder for what later runs use again."""
        folder = ROOT / ".tools" / "bench"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def launch(self, ranks: int, *argv: object) -> list[str]:
        return ["mpirun", "-n", str(ranks), *map(str, argv)]

    def json(self, argv: Iterable[object], **environment: str) -> Any:
        """Runs a command, and parses the JSON that it prints: all of its output, or else the last line."""
        words = [str(word) for word in argv]
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment, check=False)
        if done.returncode != 0:
            sys.exit(f"error: {shlex.join(words)} exited with {done.returncode}\n{done.stderr}")
        try:
            return json.loads(done.stdout)
        except json.JSONDecodeError:
            return json.loads(done.stdout.splitlines()[-1])

    def timed(self, argv: Iterable[object]) -> tuple[float, Any]:
        """A command's seconds from outside, launch included, and the JSON that it prints."""
        began = time.perf_counter()
        report = self.json(argv)
        return time.perf_counter() - began, report

    def alternate(
        self, contenders: Mapping[str, Callable[[], float]], rounds: int = 3, best: bool = False
    ) -> dict[str, float]:
        """The median seconds of each, or its best. They take turns, so that a busy spell falls on all."""
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.rounds or rounds):
            for name, contender in contenders.items():
                seconds[name].append(contender())
                print(f"  {name}: {seconds[name][-1]:.4g} s", file=sys.stderr)
        return {name: min(times) if best else statistics.median(times) for name, times in seconds.items()}

    def table(self, name: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        """Prints a table and, with --record, puts it between <!-- name --> and <!-- /name --> in the docs."""
        text = "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])
        print(text)
        if self.record:
            start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
            page, found = re.subn(f"(?s){start}.*?{end}", lambda _: f"{start}\n{text}{end}", PAGE.read_text())
            if not found:
                sys.exit(f"error: {PAGE} has no {start} and {end}")
            PAGE.write_text(page)


def main() -> None:
    known = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(" in path.read_text())
    parser = argparse.ArgumentParser("launch/bench", description="Times vastfft and its peers in turn.")
    parser.epilog = "VASTFFT=PATH times that command and builds none. Run nothing else on the machine meanwhile."
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)}; default all")
    parser.add_argument("--record", action="store_true", help="write the results into docs/performance.md")
    parser.add_argument("--rounds", type=int, metavar="N", help="turns that each contender gets")
    parser.add_argument(
        "--case", action="append", default=[], metavar="SHAPE", help="of transforms or lens, time only this"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds is 1 or more")
    bench = Bench(Path(os.environ["VASTFFT"]).resolve(), options.record, options.rounds, options.case)
    for name in options.names or known:
        print(f"== {name}", file=sys.stderr)
        importlib.import_module(name).run(bench)


if __name__ == "__main__":
    main()
