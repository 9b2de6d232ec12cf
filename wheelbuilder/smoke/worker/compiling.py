"""Compile a kernel for an AMD target, with no GPU and no torch."""

import inspect
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from . import kernels
from .catalogue import KERNELS


def describe(_: dict[str, Any]) -> dict[str, Any]:
    """The Triton that is under test."""
    from triton.backends import backends

    return {"triton": triton.__version__, "file": triton.__file__, "backends": sorted(backends)}


def run(task: dict[str, Any]) -> dict[str, Any]:
    """Compile, and leave the code object, assembly and LLVM IR in files named `task["out"].*`."""
    kernel = KERNELS[task["kernel"]]
    function = getattr(kernels, kernel.function)
    signature = {name: f"*{t}" for name, t in zip(function.arg_names, kernel.types, strict=False)}
    if "constexprs" in inspect.signature(ASTSource).parameters:
        signature |= dict.fromkeys(kernel.constants, "constexpr")
    compiled = triton.compile(
        ASTSource(function, signature, kernel.constants),
        target=GPUTarget("hip", task["target"], task["wave"]),
        options=dict(kernel.options),
    )
    for stage in compiled.asm.keys() & {"hsaco", "amdgcn", "llir"}:
        code = compiled.asm[stage]
        Path(f"{task['out']}.{stage}").write_bytes(code.encode() if isinstance(code, str) else code)
    return {"stages": sorted(compiled.asm), "lds": compiled.metadata.shared}
