"""Diagnose an interpreter, and whether this machine could build."""

from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base.cache import Cache
from wheelbuilder.diagnose.doctor import Diagnosis, examine
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.smoke.worker import c_compiler
from wheelbuilder.toolchain import pythons


def run(python: str, *, clean_cache: bool) -> Diagnosis:
    """Examine a Python, by path or on PATH, with the sandbox that a default build would get."""
    sandbox = Sandbox("auto", pin_sets.DEFAULT_IMAGE, Cache.default())
    check = Path(c_compiler.__file__)
    return examine(pythons.named(python), sandbox, compiler_check=check, clean_cache=clean_cache)
