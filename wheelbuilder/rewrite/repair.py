"""Turn a repair request into an edit."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelbuilder import amd_backend
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.elf import closure, rocm
from wheelbuilder.elf import policy as policies
from wheelbuilder.elf.info import ElfInfo
from wheelbuilder.elf.policy import Policy
from wheelbuilder.rewrite import relink
from wheelbuilder.wheel.archive import Wheel, is_executable, is_symlink
from wheelbuilder.wheel.edit import WheelEdit
from wheelbuilder.wheel.naming import WheelName
from wheelbuilder.wheel.scan import Scan


@dataclass(frozen=True)
class RepairRequest:
    """`exclude` holds globs of libraries to leave to users; `remove`, of members to drop."""

    name: str | None = None
    version: str | None = None
    policy: str | None = None
    lib_dirs: Sequence[Path] = ()
    add: Sequence[str] = ()
    exclude: Sequence[str] = ()
    remove: Sequence[str] = ()
    strip_tool: Path | None = None


def edit_for(wheel: Wheel, scan: Scan, request: RepairRequest, scratch: Path) -> WheelEdit:
    """The edit, with its patched files in `scratch`. What it cannot fix, the audit will find."""
    removed = frozenset(n for n in wheel.files if any(fnmatchcase(n, g) for g in request.remove))
    _refuse_ambiguous(wheel, removed)
    name = _renamed(wheel, scan, request)
    infos = {n: i for n, i in scan.binaries.items() if i.arch == name.arch and n not in removed}
    if name.arch is None:
        return WheelEdit(name, removed)
    # A plain `linux` wheel promises nothing, so it may rely on all that the newest policy has.
    policy = name.claimed_policy() or policies.policies(name.arch)[-1]
    bundle = _bundle(wheel, infos, name, policy, request)
    binaries = {
        # A program that lost its execute bit in a zip tool gets it back.
        n: relink.Binary(i, executable=_is_command(n, i) and not is_executable(wheel.files[n]))
        for n, i in infos.items()
    }
    put = relink.rework(wheel, binaries, bundle, policy, scratch, request.strip_tool)
    return WheelEdit(name, removed, put)


def _refuse_ambiguous(wheel: Wheel, removed: frozenset[str]) -> None:
    """Rewriting these would hide the fault from the audit without mending it."""
    for member in wheel.members:
        name = member.orig_filename
        if name in removed or name not in wheel.files:
            continue
        remedy = "Pack the wheel again with the file that is meant, or drop it with --remove."
        if is_symlink(member):
            raise CheckFailed(f"{name} is a symbolic link", remedy)
        if member.CRC != wheel.files[name].CRC:
            raise CheckFailed(f"{name} has two different contents", remedy)


def _renamed(wheel: Wheel, scan: Scan, request: RepairRequest) -> WheelName:
    stated = wheel.metadata.get("Name", "").strip()
    # METADATA keeps the project's own spelling, which the file name has lost.
    spelt = stated if canonicalize_name(stated) == wheel.name.project else None
    name = replace(
        wheel.name,
        project=request.name or spelt or wheel.name.project,
        version=request.version or wheel.name.version,
    )
    if not request.policy:
        return name
    arch = name.arch or next((info.arch for info in scan.binaries.values()), "x86_64")
    return replace(name, platform=policies.named(request.policy, arch).tag)


def _is_command(member: str, info: ElfInfo) -> bool:
    return info.program and not info.soname and "/bin/" in member


def _bundle(
    wheel: Wheel, infos: dict[str, ElfInfo], name: WheelName, policy: Policy, request: RepairRequest
) -> relink.Bundle:
    inside = {posixpath.basename(member) for member in infos}

    def provided(library: str) -> bool:
        excluded = any(fnmatchcase(library, glob) for glob in request.exclude)
        return excluded or library in inside or policy.provides(library)

    wanted = [(library, "--add") for library in request.add]
    wanted += [(library, member) for member, info in infos.items() for library in info.needed]
    found = closure.gather(wanted, request.lib_dirs, policy.arch, provided)
    # Any other missing library is left for the audit, which says what loads it.
    absent = [library for library, who in found.missing if who == "--add"]
    if absent:
        raise BadInput(
            f"no --lib-dir holds {', '.join(absent)} for {policy.arch}",
            "Add the folder that has it with --lib-dir.",
        )
    folder = amd_backend.rocm_folder(wheel.files) or f"{name.stem.partition('-')[0]}.libs"
    # Whatever opens an added library asks for it by that very name.
    libraries = [replace(lib, opened_as=_opened_as(lib, request.add)) for lib in found.libraries]
    return relink.Bundle(folder, libraries, [rocm.stem(library) for library in request.add])


def _opened_as(library: closure.Library, added: Sequence[str]) -> str | None:
    return next((posixpath.basename(name) for name in added if name in library.aliases), None)
