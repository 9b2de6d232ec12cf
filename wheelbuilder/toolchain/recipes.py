"""What each toolchain environment must contain. `pins lock` turns these into exact packages."""

from dataclasses import dataclass

from wheelbuilder.pins import Pins
from wheelbuilder.pins.versions import rocm_series

TRIPLE = "x86_64-conda-linux-gnu"
"""The prefix of the compilers' and binutils' program names."""

SYSROOT_POLICY = "manylinux_2_28"
"""The oldest policy that the compilers can meet, and the one whose oldest system can be had."""
_SYSROOT = "sysroot_linux-64 2.28.*"
_GCC = ("gcc_impl_linux-64 13.*", "gxx_impl_linux-64 13.*", _SYSROOT)
# The oldest clang that assembles every target of a ROCm series; 19 rejects gfx950.
_CLANG = {"6.3": "19", "6.4": "20", "7.0": "20", "7.1": "20"}
_NEWEST_CLANG = "22"


@dataclass(frozen=True)
class Recipe:
    """Package specs. Those in `alone` are installed without what they depend on."""

    name: str
    specs: tuple[str, ...]
    alone: tuple[str, ...] = ()


BINUTILS = Recipe("binutils", ("binutils_impl_linux-64", _SYSROOT))
LLD = Recipe("lld", ("lld 20.*",))
COMPILER = Recipe(
    "compiler",
    (*_GCC, "cmake >=3.20,<4", "ninja", "ccache", "git", "nlohmann_json 3.11.3.*", "zlib"),
)
# libstdc++ 7.5 ends at GLIBCXX_3.4.24, exactly the policy's limit.
OLDEST_SYSTEM = Recipe(
    "oldest-system", (), alone=(_SYSROOT, "libstdcxx-ng 7.5.*", "libgcc-ng 7.5.*", "libzlib")
)


def python(version: str) -> Recipe:
    """An interpreter, with the build requirements of every supported Triton generation."""
    tools = ("python-build", "setuptools", "wheel", "pybind11 >=2.13.1", "nanobind >=2.10.2,<3")
    abi = f"python_abi {version}.* *_cp{version.replace('.', '')}"  # not the free-threaded one
    return Recipe(f"python-{version}", (f"python {version}.*", abi, *tools))


def runtime(rocm: str) -> Recipe:
    """What compiles the HSA runtime, its GPU kernels included."""
    clang = _CLANG.get(rocm_series(rocm), _NEWEST_CLANG)
    specs = (
        *_GCC,
        *("cmake", "ninja", "pkg-config", "libdrm", "libnuma", "elfutils"),
        *(f"{name} {clang}.*" for name in ("clangdev", "llvmdev", "lld")),
        f"rocm-device-libs {rocm}.*",
    )
    return Recipe(f"runtime-{rocm}", specs, alone=("vim",))  # vim has xxd


def needed_by(pins: Pins) -> list[Recipe]:
    """Every environment that some build of this pin set may ask for."""
    needed = [BINUTILS, LLD, COMPILER, OLDEST_SYSTEM, *map(python, pins.wheel.pythons)]
    if pins.rocm.sources:
        needed.append(runtime(pins.rocm.version))
    return needed
