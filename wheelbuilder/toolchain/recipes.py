"""What each toolchain environment must contain. `pins lock` turns these into exact packages."""

from dataclasses import dataclass

from wheelbuilder.base.errors import BadInput
from wheelbuilder.pins import Pins
from wheelbuilder.pins.versions import rocm_series

TRIPLE = "x86_64-conda-linux-gnu"
_GCC = ("gcc_impl_linux-64 13.*", "gxx_impl_linux-64 13.*")
# For each policy that can be built: its glibc, and the libstdc++ whose GLIBCXX is its limit.
_SYSTEMS = {"manylinux_2_28": ("2.28", "7.5")}
# The oldest clang that assembles every target of a ROCm series; 19 rejects gfx950.
_CLANG = {"6.3": "19", "6.4": "20", "7.0": "20", "7.1": "20"}
_NEWEST_CLANG = "22"


@dataclass(frozen=True)
class Recipe:
    """Package specs. Those in `alone` are installed without what they depend on."""

    name: str
    specs: tuple[str, ...]
    alone: tuple[str, ...] = ()


BINUTILS = Recipe("binutils", ("binutils_impl_linux-64", "sysroot_linux-64 2.28.*"))
LLD = Recipe("lld", ("lld 20.*",))


def python(version: str) -> Recipe:
    """An interpreter, with the build requirements of every supported Triton generation."""
    tools = ("python-build", "setuptools", "wheel", "pybind11 >=2.13.1", "nanobind >=2.10.2,<3")
    abi = f"python_abi {version}.* *_cp{version.replace('.', '')}"  # not the free-threaded one
    return Recipe(f"python-{version}", (f"python {version}.*", abi, *tools))


def compiler(policy: str) -> Recipe:
    """What compiles Triton."""
    glibc, _ = _system(policy)
    tools = ("cmake >=3.20,<4", "ninja", "ccache", "nlohmann_json 3.11.3.*", "zlib", "lld 20.*")
    return Recipe(f"compiler-{policy}", (*_GCC, f"sysroot_linux-64 {glibc}.*", *tools))


def runtime(policy: str, rocm: str) -> Recipe:
    """What compiles the HSA runtime, its GPU kernels included."""
    glibc, _ = _system(policy)
    clang = _CLANG.get(rocm_series(rocm), _NEWEST_CLANG)
    specs = (
        *_GCC,
        f"sysroot_linux-64 {glibc}.*",
        *("cmake", "ninja", "pkg-config", "libdrm", "libnuma", "elfutils"),
        *(f"{name} {clang}.*" for name in ("clangdev", "llvmdev", "lld")),
        f"rocm-device-libs {rocm}.*",
    )
    return Recipe(f"runtime-{rocm}-{policy}", specs, alone=("vim",))  # vim has xxd


def oldest_system(policy: str) -> Recipe:
    """The oldest loader, glibc and libstdc++ that a policy promises to work on."""
    glibc, gcc = _system(policy)
    libraries = (f"libstdcxx-ng {gcc}.*", f"libgcc-ng {gcc}.*", "libzlib")
    return Recipe(f"oldest-{policy}", (), alone=(f"sysroot_linux-64 {glibc}.*", *libraries))


def can_build(policy: str) -> bool:
    """Whether there is a sysroot for this policy."""
    return policy in _SYSTEMS


def needed_by(pins: Pins) -> list[Recipe]:
    """Every environment that some build of this pin set may ask for."""
    policy = pins.wheel.policy
    recipes = [BINUTILS, LLD, *map(python, pins.wheel.pythons)]
    if can_build(policy):
        recipes += [compiler(policy), oldest_system(policy)]
        recipes += [runtime(policy, pins.rocm.version)] * bool(pins.rocm.sources)
    return recipes


def _system(policy: str) -> tuple[str, str]:
    if not can_build(policy):
        raise BadInput(
            f"there is no toolchain that compiles for {policy}",
            f"Set wheel.policy to {' or '.join(_SYSTEMS)}.",
        )
    return _SYSTEMS[policy]
