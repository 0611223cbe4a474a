"""The shape of the Rust source: which module may use which."""

import graphlib
import re
import subprocess
from collections import defaultdict

import pytest
from harness import ROOT

CRATES = {
    "core": ROOT / "crates/core/src",
    "vastfft": ROOT / "src",
    "fftw": ROOT / "crates/fftw/src",
    "python": ROOT / "python/src",
    "c": ROOT / "crates/capi/src",
}


def modules(folder):
    """Each module's path with its code, less comments and tests."""
    found = {}
    for file in sorted(folder.rglob("*.rs")):
        path = file.relative_to(folder).with_suffix("").parts
        if "tests" not in path:
            code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", file.read_text())[0]
            found[path[:-1] if path[-1] in ("mod", "lib") else path] = re.sub(r"//.*", "", code)
    return found


def imports(code):
    """Each name that `use` brings in, with its path."""
    for tree in re.findall(r"\buse\s+([\w:{},\s*]+);", code):
        prefixes, path, alias = [()], (), None
        for token in [*re.findall(r"as \w+|[\w*]+|[{},]", tree), ","]:
            if token == "{":
                prefixes.append(prefixes[-1] + path)
                path = ()
            elif token in ",}":
                if path:
                    whole = prefixes[-1] + (() if path == ("self",) else path)
                    yield alias or whole[-1], whole
                path, alias = (), None
                prefixes = prefixes[:-1] if token == "}" else prefixes
            elif token.startswith("as "):
                alias = token[3:]
            else:
                path += (token,)


def definer(crate, here, path):
    """The module that defines what a path names, through any re-exports; None for another crate's."""
    for depth, name in enumerate(path):
        if name in ("crate", "super", "self"):
            here = {"crate": (), "super": here[:-1], "self": here}[name]
        elif (*here, name) in crate:
            here = (*here, name)
        elif (origin := dict(imports(crate[here])).get(name)) and origin != (name,):
            return definer(crate, here, origin + path[depth + 1 :])
        else:
            return here if depth else None
    return here


def circles(crate):
    """Circles among the modules of one folder, each taken with all that is inside it."""
    uses = defaultdict(lambda: defaultdict(set))
    for user, code in crate.items():
        inline = [tuple(path.split("::")) for path in re.findall(r"(?<!use )\b(?:crate|super)(?:::\w+)+", code)]
        for path in [path for _, path in imports(code)] + inline:
            used = definer(crate, user, path) or ()
            fork = next((depth for depth, (a, b) in enumerate(zip(user, used, strict=False)) if a != b), None)
            if fork is not None:
                uses[user[:fork]][user[fork]].add(used[fork])
    found = []
    for folder, graph in uses.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            found.append(f"{'/'.join(folder)}: {' uses '.join(reversed(error.args[1]))}")
    return found


def test_a_circle_is_found_through_a_re_export():
    crate = {
        (): "pub use a::{self, inner::Deep as A}; pub use b::B;",
        ("a",): "",
        ("a", "inner"): "fn f() -> crate::B {}",
        ("b",): "use std::fmt; use super::{A};",
    }
    assert circles(crate) in ([": a uses b uses a"], [": b uses a uses b"])
    assert circles(crate | {("b",): "use std::fmt;"}) == []


@pytest.mark.parametrize("name", CRATES)
def test_no_modules_import_each_other_in_a_circle(name):
    assert circles(modules(CRATES[name])) == []


def test_only_the_pipeline_sends_receives_and_waits():
    def users(pattern):
        crates = {name: modules(folder) for name, folder in CRATES.items()}
        return {(name, *path) for name in crates for path, code in crates[name].items() if re.search(pattern, code)}

    assert users(r"\.(post_(send|receive|signal)|(poll|test|await)_transfers)\(") == {("core", "exchange", "pipeline")}
    assert {path[:2] for path in users(r"\bTransfer::|\bffi::MPI_|\bmpi::")} == {("core", "comm")}


def test_only_one_folder_has_intrinsics():
    assert {path[0] for path, code in modules(CRATES["core"]).items() if "std::arch" in code} == {"simd"}
    assert not any("std::arch" in code for code in modules(CRATES["vastfft"]).values())


def test_the_core_knows_no_files_flags_or_pictures():
    def dependencies(package):
        tree = ["cargo", "tree", "--locked", "--package", package, "--edges", "normal,build", "--prefix", "none"]
        listed = subprocess.run(tree, cwd=ROOT, check=True, capture_output=True, text=True).stdout
        return set(re.findall(r"^(hdf5|clap|blosc|lzf|libz|libdeflate|flate2|png|colorous|noto)", listed, re.MULTILINE))

    assert {"hdf5", "clap", "blosc", "png"} <= dependencies("vastfft")
    assert dependencies("vastfft-core") == set()
