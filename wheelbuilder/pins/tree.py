"""What a Triton source tree says of itself: its version, how it builds, and its LLVM."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Invalid
from wheelbuilder.pins import values

ReadFile = Callable[[str], bytes | None]
"""A file's content by its path in the tree, or None if there is none."""

ARCHIVE_OS = "almalinux-x64"  # the one that is built for glibc 2.28
VERSION_FILE = "python/triton/__init__.py"
LLVM_FILES = ("cmake/llvm-hash.txt", "cmake/llvm-info.json", "cmake/amd-llvm-info.json")
# LLVM commits whose archive has a build number that llvm-hash.txt cannot state: Triton 3.7.1's.
_BUILD_NUMBERS = {"1f126a6d": "1"}
_CMAKE_FILES = (
    "CMakeLists.txt",
    "third_party/amd/CMakeLists.txt",
    "third_party/nvidia/CMakeLists.txt",
)
# What those files take from LLVM's folder, by the words with which they ask for it.
_LLVM_PARTS = {
    b"find_package(MLIR": ("lib/cmake/llvm", "lib/cmake/mlir"),
    b"find_package(LLD": ("lib/cmake/lld",),
    b"/bin/FileCheck": ("bin/FileCheck",),
}


@dataclass(frozen=True)
class Archive:
    """A prebuilt compiler that a tree names.

    `kind` is `llvm`, `amd-codegen`, or `amd-llvm`: the LLVM to compile that code generator against.
    """

    kind: str
    commit: str
    build: str = ""
    sha256: str | None = None

    @property
    def file(self) -> str:
        """Its file name at upstream's address."""
        product = "llvm" if self.kind == "amd-llvm" else self.kind
        parts = (product, self.commit[:8], ARCHIVE_OS, self.build)
        return "-".join(filter(None, parts)) + ".tar.gz"


@dataclass(frozen=True)
class Tree:
    """`project` is the folder with setup.py: `python` through 3.3, and the top later.

    `llvm_parts` are the paths that its CMake files need in LLVM's folder.
    """

    version: str
    project: str
    archives: tuple[Archive, ...]
    needs_lld: bool
    llvm_parts: tuple[str, ...] = ()


def inspect(read: ReadFile, origin: str) -> Tree:
    """Detect a tree's generation from its files. Raises BadInput for one that cannot be built."""
    project = next(
        (p for p in (".", "python") if read(f"{p}/setup.py".lstrip("./")) is not None), None
    )
    if project is None:
        raise BadInput(f"{origin} has no setup.py or python/setup.py", "Give a Triton source tree.")
    found = version(read, origin)
    setup = read(f"{project}/setup.py".lstrip("./")) or b""
    offline = b"TRITON_OFFLINE_BUILD" in setup + (read("python/build_helpers.py") or b"")
    if Version(found).major < 3 or (b"urllib" in setup and not offline):
        raise BadInput(
            f"{origin} is Triton {found}, whose build cannot run offline",
            "Use Triton 3.2 or later, or build it by hand and use `wheelbuilder repair`.",
        )
    compiler = read("third_party/amd/backend/compiler.py") or b""
    return Tree(
        found,
        project,
        archives(read, origin),
        needs_lld=b"ld.lld" in compiler,
        llvm_parts=_llvm_parts(read),
    )


def _llvm_parts(read: ReadFile) -> tuple[str, ...]:
    cmake = b"\n".join(read(name) or b"" for name in _CMAKE_FILES)
    parts = [path for words, paths in _LLVM_PARTS.items() if words in cmake for path in paths]
    # clang++ compiles NVIDIA's sanitizer runtime, which only later trees let a build leave out.
    if b"TRITON_GSAN_CLANGXX" in cmake and b"TRITON_BUILD_NVIDIA_GSAN_RUNTIME" not in cmake:
        parts.append("bin/clang++")
    return tuple(parts)


def version(read: ReadFile, origin: str) -> str:
    """`triton.__version__`, without any local part."""
    match = re.search(
        rb"^__version__\s*=\s*['\"](\d[^'\"+]*)", read(VERSION_FILE) or b"", re.MULTILINE
    )
    try:
        return values.public_version(match[1].decode(errors="replace") if match else "")
    except Invalid as error:
        raise BadInput(
            f"{origin} has no __version__ in {VERSION_FILE}", "Give a Triton source tree."
        ) from error


def archives(read: ReadFile, origin: str) -> tuple[Archive, ...]:
    """The LLVM and, from 3.9, the AMD code generator; none if the tree names none."""
    plain, llvm, amd = map(read, LLVM_FILES)
    found = []
    if llvm:
        where = f"{LLVM_FILES[1]} in {origin}"
        found.append(_described("llvm", files.parse_json(llvm, where), where))
    elif plain:
        where = f"{LLVM_FILES[0]} in {origin}"
        commit = files.decode(plain, where).strip().lower()
        found.append(_checked(Archive("llvm", commit, _BUILD_NUMBERS.get(commit[:8], "")), where))
    if amd:
        found.append(_for_codegen(amd, f"{LLVM_FILES[2]} in {origin}"))
    return tuple(found)


def _for_codegen(content: bytes, where: str) -> Archive:
    """The code generator; or, until upstream has built and hashed it, the LLVM to build it from."""
    info = files.parse_json(content, where)
    published = _described("amd-codegen", info, where)
    bootstrap = info.get("bootstrap_llvm")
    if published.sha256 or not isinstance(bootstrap, dict):
        return published
    return _described("amd-llvm", {"llvm_hash": published.commit, **bootstrap}, where)


def _described(kind: str, info: Mapping[str, Any], where: str) -> Archive:
    sums = info.get("sha256sum")
    digest = sums.get(ARCHIVE_OS) if isinstance(sums, dict) else None
    commit, build = str(info.get("llvm_hash", "")).lower(), str(info.get("build_number", ""))
    return _checked(Archive(kind, commit, build, str(digest).lower() if digest else None), where)


def _checked(archive: Archive, where: str) -> Archive:
    spelt = f"{archive.commit} {archive.build} {archive.sha256 or ''}"
    if not re.fullmatch(r"[0-9a-f]{8,40} \w{0,20} ([0-9a-f]{64})?", spelt, re.ASCII):
        raise BadInput(
            f"{where} does not name an LLVM commit", "Fix that file, or pin another commit."
        )
    return archive
