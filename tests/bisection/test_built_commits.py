"""`bisect` where it builds each commit, on a stand-in for Triton's tree."""

from pathlib import Path

import pytest

from tests.support import cli, repos, standin
from wheelbuilder.origins import pinned

pytestmark = pytest.mark.real
# The names that a workload's worker hooks, which the stand-in lacks.
HOOKS = """
import sys, types
def _module(name, **names):
    sys.modules[name] = types.SimpleNamespace(triton_key=str, **names)
    return sys.modules[name]
class _Hooked(Exception):
    _init_handles = run = prune_configs = _bench = None
compiler.compiler = _module("triton.compiler.compiler", compile=None, CompiledKernel=_Hooked)
_module("triton.runtime.autotuner", Autotuner=_Hooked)
_module("triton.runtime.errors", OutOfResources=_Hooked)
_module("triton.runtime.jit", JITFunction=_Hooked)
"""
TORCH = "__version__ = '2.9.1'\nclass version: hip = None\nset_num_threads = compile = id\n"


def test_a_workload_finds_its_culprit_past_a_commit_whose_llvm_is_gone(
    wb, served, monkeypatch, no_waiting
):
    monkeypatch.setattr(pinned, "ARCHIVE_HOME", f"{served.url}/upstream")
    package = standin.package("3.6.0")
    with_feature = {"python/triton/__init__.py": package["__init__.py"] + HOOKS + "feature = 1\n"}
    tree = standin.make(served, files=with_feature)
    first = tree.repo.head
    gone = tree.repo.commit("Move LLVM", {"cmake/llvm-hash.txt": "b" * 40})
    tree.repo.commit("Move it back", {"cmake/llvm-hash.txt": standin.LLVM})
    culprit = tree.repo.commit(
        "Drop the feature", {"python/triton/__init__.py": package["__init__.py"] + HOOKS}
    )
    lender = cli.venv("lender")
    repos.write_files(cli.site_packages(lender), {"torch.py": TORCH})
    Path("program.py").write_text("import triton\ntriton.feature\n")
    flags = ("--pins", tree.pins, "--engine=host", "--kernel=dot_bf16", "--json")
    flags += ("--workload=program.py", "--torch-from", lender, "--bad", culprit)

    found = wb("bisect", "--good", first, *flags).exits(0).json
    assert found["culprit"] == culprit
    tested = {step["commit"]: step for step in found["tested"]}
    assert "has no attribute 'feature'" in tested[culprit]["why"]

    wb("bisect", "--good", gone, *flags).exits(1, "is not good: llvm-bbbbbbbb", "is gone")
    served.faults += [503] * 100
    wb("bisect", "--good", gone, *flags).exits(3, "503")
