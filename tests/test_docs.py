"""The manual's links and pictures lead somewhere, and its job files are understood."""

import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```(\w*).*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# [text](target), ![text](target), [name]: target, and HTML's src and href.
LINK = re.compile(r"""(?:\]\(<?|^\[[^\]]+\]: +|\b(?:src|href)=["'])([^\s)>"']+)""", re.MULTILINE)


def anchors(page):
    """As GitHub makes them of headings, with a number for each repeat."""
    found = []
    for heading in re.findall(r"^#+ +(.*?) *$", FENCED.sub("", page.read_text()), re.MULTILINE):
        anchor = re.sub(r"[^\w\- ]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        found.append(anchor)
        yield anchor if found.count(anchor) == 1 else f"{anchor}-{found.count(anchor) - 1}"


def broken_links(page, files):
    """The targets that are not among `files`, or lack their anchor. Other sites are not asked."""
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text()))
    for link in LINK.findall(prose):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        is_there = target.exists() and any(file.is_relative_to(target) for file in files)
        if not is_there or (url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_picture_leads_to_a_tracked_file(page):
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    assert list(broken_links(page, [ROOT / name for name in tracked])) == []


def test_a_missing_file_an_untracked_picture_and_a_lost_anchor_are_found(tmp_path):
    page = tmp_path.resolve() / "page.md"
    (tmp_path / "untracked.png").touch()
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) ![3](untracked.png) [4](gone.md) `[5](code)`")
    assert list(broken_links(page, [page])) == ["page.md#d", "untracked.png", "gone.md"]


def test_the_manuals_job_files_are_understood(vastfft):
    blocks = [text for page in PAGES for language, text in FENCED.findall(page.read_text()) if language == "toml"]
    jobs = [text for text in blocks if re.search("^input =", text, re.MULTILINE)]
    assert jobs
    for text in jobs:
        Path("job.toml").write_text(text)
        vastfft("submit", "queue", "job.toml")
