"""Repair a wheel: scan, edit, write, audit, and only then name it."""

import platform
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import files
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput, CouldNotRun
from wheelbuilder.reports.report import Report
from wheelbuilder.rewrite import cautions, changes, records, repair
from wheelbuilder.wheel import edit, scan
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.naming import WheelName
from wheelbuilder.wheel.scan import Scan


class _Rejected(Exception):
    """The audit failed, so the output must not get its name."""


@dataclass(frozen=True)
class Outcome:
    """The audit of the repaired wheel, what was changed in it, and what may not be as meant."""

    report: Report
    changes: tuple[changes.Change, ...]
    warnings: tuple[str, ...]


def run(path: Path, out: Path, request: repair.RepairRequest, options: audit.Options) -> Outcome:
    """Write `out/<report.wheel>` if the report is ok, and nothing otherwise."""
    with open_wheel(path) as source, tempfile.TemporaryDirectory() as scratch:
        source.name.require_linux()
        before = scan.scan(source)
        prepared = repair.prepare(source, before, request, Path(scratch))
        change = records.kept_true(source, before, prepared.edit)
        destination = out / str(change.name)
        if destination.exists() and destination.samefile(path):
            raise BadInput(f"the result would replace {path}", "Choose another --out folder.")
        with suppress(_Rejected), files.replacing(destination) as partial:
            copied = edit.write(source, before, change, partial)
            with open_wheel(partial, destination.name) as result:
                after = _rescan(result, source, before, copied)
                report = audit.audit_scanned(result, after, options)
            if not report.ok:
                raise _Rejected
        warnings = (
            *cautions.idle_options(source, request, prepared),
            *_idle_waivers(report, options),
            *cautions.risks(request, prepared),
        )
        return Outcome(report, tuple(changes.listed(source, change, prepared.bundle)), warnings)


def _idle_waivers(report: Report, options: audit.Options) -> Iterator[str]:
    for waiver in options.waivers:
        # `apply` gives back the very finding that it does not cover.
        if all(waiver.apply(finding) is finding for finding in report.findings):
            yield f"--waive {waiver.rule}:{waiver.files} matched nothing"


def strip_tool(wheel: Path) -> Path:
    """A strip for the wheel's CPU: this machine's, or else the pinned one."""
    from wheelbuilder.toolchain import recipes
    from wheelbuilder.toolchain.install import Toolchain

    arch = WheelName.parse(wheel.name).arch or "x86_64"
    is_native = arch == platform.machine()
    # A plain `strip` knows this machine's CPU alone; LLVM's knows them all.
    names = [f"{arch}-linux-gnu-strip"]
    if is_native:
        names.append("strip")
    names.append("llvm-strip")
    for name in names:
        found = shutil.which(name)
        if found:
            return Path(found)
    if is_native and arch == "x86_64":
        return Toolchain.of(Cache.default()).install(recipes.BINUTILS).tool("strip")
    raise CouldNotRun(f"there is no strip for {arch}", f"Install {names[0]} or llvm-strip.")


def _rescan(result: Wheel, source: Wheel, before: Scan, copied: Mapping[str, str]) -> Scan:
    """Scan the result. A member whose stored bytes read back unchanged needs no second inflate."""
    same = {
        new: before.members[old]
        for new, old in copied.items()
        if _stored_alike(result, new, source, old)
    }
    rest = scan.scan(result, result.files.keys() - same.keys())
    return Scan(rest.sha256, dict(sorted({**same, **rest.members}.items())))


def _stored_alike(result: Wheel, new: str, source: Wheel, old: str) -> bool:
    ours, theirs = result.files[new], source.files[old]
    fields = ("compress_type", "compress_size", "file_size", "CRC")
    if any(getattr(ours, field) != getattr(theirs, field) for field in fields):
        return False
    pieces = zip(result.raw(ours), source.raw(theirs), strict=True)
    return all(written == original for written, original in pieces)
