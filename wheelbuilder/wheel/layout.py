"""Where a wheel's members land when installed, and where Triton keeps its AMD files."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from wheelbuilder.wheel.archive import Wheel
from wheelbuilder.wheel.naming import WheelName

AMD_BACKEND = "triton/backends/amd"
LLD = f"{AMD_BACKEND}/llvm/bin/ld.lld"
LEGACY_ROCM = "triton/third_party/rocm"
_DATA = re.compile(r"[^/]+\.data/(purelib|platlib|scripts|headers|data)/(.*)", re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """A made-up virtual environment, in which `$ORIGIN` paths can be followed."""

    name: WheelName

    @cached_property
    def site(self) -> str:
        """Its site-packages folder."""
        return f"/env/lib/python{next(iter(self.name.pythons), '3')}/site-packages"

    def installed(self, member: str) -> str:
        """A member's absolute path there."""
        folders = {"scripts": "/env/bin", "headers": "/env/include", "data": "/env"}
        match = _DATA.fullmatch(member)
        folder, rest = (
            (folders.get(match[1], self.site), match[2]) if match else (self.site, member)
        )
        return posixpath.normpath(f"{folder}/{rest}")


def rocm_folder(members: Collection[str]) -> str | None:
    """The folder in which this wheel's Triton looks for ROCm libraries; None if it has none."""
    for root in (AMD_BACKEND, LEGACY_ROCM):
        if any(name.startswith(f"{root}/") for name in members):
            return f"{root}/lib"
    return None


def needs_lld(wheel: Wheel) -> bool:
    """Whether its Triton runs ld.lld, as those before 3.5 do; later ones have it linked in."""
    compiler = wheel.files.get(f"{AMD_BACKEND}/compiler.py")
    return compiler is not None and b"ld.lld" in wheel.read(compiler)
