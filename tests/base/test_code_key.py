"""A change to any module that a stage imports changes that stage's cache key."""

import json
import re
import shutil
import sys
from pathlib import Path

import grimp
import pytest

from tests.support import cli
from wheelbuilder.base import code_key
from wheelbuilder.reports.kinds import KINDS

SOURCE = cli.ROOT / "wheelbuilder"


def keyed():
    """Every module or package that some cache key names."""
    for path in sorted(SOURCE.rglob("*.py")):
        own = ".".join(path.relative_to(cli.ROOT).with_suffix("").parts)
        for arguments in re.findall(r"(?<!def )\bcode_key\(([^)]+)\)", path.read_text()):
            for argument in arguments.split(", "):
                if argument == "module":  # each check that the table names
                    yield from (
                        f"wheelbuilder.checks.{n}" for r in KINDS.values() for n in r.checks
                    )
                else:
                    yield own if argument == "__name__" else json.loads(argument)


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("wheelbuilder", cache_dir=None)


@pytest.mark.parametrize("name", sorted(set(keyed())))
def test_a_key_covers_all_that_an_independent_reader_finds_imported(graph, name):
    covered = {str(path.relative_to(cli.ROOT).with_suffix("")) for path in code_key.covered(name)}
    modules = {path.removesuffix("/__init__").replace("/", ".") for path in covered}
    assert name in modules
    assert graph.find_upstream_modules(name, as_package=True) <= modules


def test_a_key_moves_with_its_code_and_its_data_and_with_nothing_else():
    shutil.copytree(SOURCE, "wheelbuilder", ignore=shutil.ignore_patterns("__pycache__"))
    names = "'wheelbuilder.checks.catalogue', 'wheelbuilder.worker'"
    script = f"from wheelbuilder.base.code_key import *; print(code_key({names}))"

    def key_after_touching(name):
        with Path("wheelbuilder", name).open("a") as source:
            source.write("# a change\n")
        return cli.run(sys.executable, "-B", "-c", script).exits(0).out

    first = key_after_touching("cli/build.py")
    assert key_after_touching("publish/pages.py") == first
    touched = ("base/text.py", "kernels/expectations.toml", "worker/forking.py")
    assert len({first, *map(key_after_touching, touched)}) == 4
