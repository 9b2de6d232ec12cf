"""Which LLVM is linked into a Triton, by the mark that LLVM leaves in every program."""

import re

from wheelbuilder.records.components import Component
from wheelbuilder.wheel.archive import Wheel

_LIBTRITON = re.compile(r"triton/_C/libtriton[\w.-]*\.so")
# What LLVM's bitcode writer calls itself, such as `LLVM22.0.0git`.
_MARK = re.compile(rb"LLVM(\d{2}\.\d{1,2}\.\d{1,2}(?:git|-rc\d)?)\0")
_OVERLAP_BYTES = 32  # longer than the mark, so that one across two chunks is seen


def component(triton: Wheel) -> Component | None:
    """The LLVM and MLIR inside libtriton; None if the wheel has no such library."""
    library = next(filter(_LIBTRITON.fullmatch, triton.files), None)
    if library is None:
        return None
    version, overlap = "unknown", b""
    for chunk in triton.chunks(triton.files[library]):
        mark = _MARK.search(overlap + chunk)
        if mark:
            version = mark[1].decode()
            break
        overlap = chunk[-_OVERLAP_BYTES:]
    return Component("llvm", version, "Apache-2.0 WITH LLVM-exception", libraries=(library,))
