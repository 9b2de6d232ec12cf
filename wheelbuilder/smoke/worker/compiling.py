"""Compile a kernel for an AMD target, with no GPU and no torch."""

import inspect
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from . import kernels
from .catalogue import KERNELS, Kernel


def describe(_: dict[str, Any]) -> dict[str, Any]:
    """The Triton that is under test."""
    from triton.backends import backends

    return {"triton": triton.__version__, "file": triton.__file__, "backends": sorted(backends)}


def run(task: dict[str, Any]) -> dict[str, Any]:
    """Compile, and leave the code object, assembly and LLVM IR in files named `task["out"].*`."""
    kernel = KERNELS[task["kernel"]]
    compiled = triton.compile(
        _source(kernel),
        target=GPUTarget("hip", task["target"], task["wave"]),
        options=dict(kernel.options),
    )
    for stage in compiled.asm.keys() & {"hsaco", "amdgcn", "llir"}:
        code = compiled.asm[stage]
        Path(f"{task['out']}.{stage}").write_bytes(code.encode() if isinstance(code, str) else code)
    return {"stages": sorted(compiled.asm), "lds": compiled.metadata.shared}


def _source(kernel: Kernel) -> Any:
    """The kernel as a launch would specialise it: torch's tensors are aligned to 16 bytes."""
    function = getattr(kernels, kernel.function)
    pointers = dict(zip(function.arg_names, (f"*{name}" for name in kernel.types), strict=False))
    signature = {**pointers, **dict.fromkeys(kernel.scalars, "i32")}
    if "constexprs" not in inspect.signature(ASTSource).parameters:  # Triton 3.2
        hints = dict.fromkeys(range(len(pointers)), 16)
        aligned = triton.backends.compiler.AttrsDescriptor.from_hints(hints)
    else:
        signature |= dict.fromkeys(kernel.constants, "constexpr")
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(pointers))}
    return ASTSource(function, signature, kernel.constants, aligned)
