"""The manual's examples, and the types that the package declares."""

import doctest
import re
from pathlib import Path

import pytest
import vastfft

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_manuals_examples_run(python, ranks):
    assert len(EXAMPLES) > 5
    python(f"for example in {EXAMPLES!r}: exec(example, {{}})", ranks=ranks)


def test_the_docstrings_examples_run():
    for module in (vastfft._plan, vastfft._reshape):
        failed, attempted = doctest.testmod(module, extraglobs={"vastfft": vastfft})
        assert attempted and not failed


def test_every_file_command_and_flag_is_offered(python):
    def helped(*command):
        return vastfft.Ranks.alone()._team.invoke(["vastfft", *command, "--help"], None, None).replace("\\n", "\n")

    commands = set(re.findall(r"^  ([a-z]\w+)  ", helped().split("Commands:")[1].split("\n\n")[0], re.MULTILINE))
    not_on_files = {"bench", "tune", "serve", "submit", "status", "cancel", "completions", "help"}
    assert commands - not_on_files == set(vastfft.files.__all__)
    for name in vastfft.files.__all__:
        flags = set(re.findall(r"^ +(?:-\w, )?--(?:no-)?([\w-]+)", helped(name), re.MULTILINE))
        hints = getattr(vastfft.files, name).__annotations__
        keywords = set(hints) - {"input", "kernel", "output", "points", "values", "file", "jobs", "options", "return"}
        if "options" in hints:
            keywords |= getattr(vastfft.files, hints["options"][len("Unpack[") : -1]).__optional_keys__
        for_arrays = ["emit", "append", "compress", "chunks", "keep_attrs"]
        unlisted = {"nufft1": ["scratch"], "nufft2": ["modes", "scratch"], "power": for_arrays, "preview": for_arrays}
        keywords -= {"comm", "progress", *unlisted.get(name, [])}
        assert {flag.replace("-", "_") for flag in flags - {"json", "quiet", "help"}} == keywords, name
