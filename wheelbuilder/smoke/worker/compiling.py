"""Compile a kernel for an AMD target, with no GPU and no torch."""

import importlib
import sys
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

from . import calling
from .catalogue import KERNELS

# torch aligns every allocation, and the catalogue's are all far below 2 GB.
_ALIGNED_ADDRESS = 1 << 20
_SMALL_SIZE = 1 << 20


class _TargetOnly:
    """All that Triton asks of a driver in order to compile without launching."""

    def __init__(self, target: GPUTarget) -> None:
        self._target = target

    def get_current_target(self) -> GPUTarget:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0


def describe() -> dict[str, Any]:
    """The Triton that is under test."""
    from triton.backends import backends

    _prepare_for_forks()
    return {"triton": triton.__version__, "file": triton.__file__, "backends": sorted(backends)}


def run(task: dict[str, Any]) -> dict[str, Any]:
    """Compile, and leave the code object, assembly and LLVM IR in files named `task["out"].*`."""
    kernel = KERNELS[task["kernel"]]
    triton.runtime.driver.set_active(_TargetOnly(GPUTarget("hip", task["target"], task["wave"])))
    # Triton 3.6 imports torch before it asks a pointer for its range, and then has no use for it.
    stand_in = types.ModuleType("torch")
    stand_in.Tensor = type("Tensor", (), {})  # type: ignore[attr-defined]
    sys.modules.setdefault("torch", stand_in)

    pointers = [calling.Pointer(name, _ALIGNED_ADDRESS, _SMALL_SIZE) for name in kernel.types]
    compiled = calling.call(kernel, pointers, "hip", launch=False)
    for stage in compiled.asm.keys() & {"hsaco", "amdgcn", "llir"}:
        code = compiled.asm[stage]
        Path(f"{task['out']}.{stage}").write_bytes(code.encode() if isinstance(code, str) else code)
    return {"stages": sorted(compiled.asm), "lds": compiled.metadata.shared}


def _prepare_for_forks() -> None:
    """Do once what Triton does before its first compilation, so that no fork has to.

    That is to hash its own files and to import some more. None of it depends on a target.
    """
    for home in ("triton.runtime.cache", "triton.compiler.compiler"):  # it moved in 3.5
        with suppress(ImportError, AttributeError):
            importlib.import_module(home).triton_key()
    with suppress(ImportError):  # there is none before 3.4
        importlib.import_module("triton.experimental.gluon")
