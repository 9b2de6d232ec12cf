"""Audit two wheels, compile the catalogue with each, and compare."""

import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput, CouldNotRun
from wheelbuilder.pipeline.smoke import CompiledWheel, Smoker
from wheelbuilder.reports.changes import Diff, Listings
from wheelbuilder.reports.report import Report
from wheelbuilder.smoke.compare import Side, compare
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.scan import scan


@dataclass(frozen=True)
class DiffRequest:
    """`assembly` is a folder for the changed cells' listings. `fresh` ignores cached cells."""

    old: Path
    new: Path
    max_new_spills: int
    assembly: Path | None = None
    fresh: bool = False


def run(request: DiffRequest, smoker: Smoker) -> Diff:
    """What changes for users from one wheel to the other."""
    if request.assembly:
        files.check_can_make(request.assembly)
    # Both are opened first, so that a mistyped second path costs no compiling.
    with open_wheel(request.old) as old_wheel, open_wheel(request.new) as new_wheel:
        before = _compiled(old_wheel, smoker, request)
        if not before.report.cells:
            raise BadInput(
                f"{request.old.name} compiles nothing: {before.report.findings[0].message}",
                "Compare with one that works.",
            )
        after = _compiled(new_wheel, smoker, request)
        sides = _side(old_wheel, before.report), _side(new_wheel, after.report)
    diff = compare(*sides, request.max_new_spills)
    if request.assembly is None:
        return diff
    changed = dict.fromkeys(change.where for change in diff.changes)
    listings = tuple(
        _write_listings(request.assembly, place, before, after)
        for place in changed
        if place in before.listings and place in after.listings
    )
    return replace(diff, assembly=listings)


def _compiled(wheel: Wheel, smoker: Smoker, request: DiffRequest) -> CompiledWheel:
    compiled = smoker.compile_wheel(wheel.path, reuse=not request.fresh)
    # A comparison that left a workload out must not read as one that found nothing.
    for finding in compiled.report.findings:
        if finding.workload_not_run:
            raise CouldNotRun(finding.message, finding.remedy)
    return compiled


def _write_listings(
    folder: Path, place: str, before: CompiledWheel, after: CompiledWheel
) -> Listings:
    """Write `old/NAME.s` and `new/NAME.s`, so that `diff -r` compares the two folders."""
    # The end of a long name has the hash and the target, which tell it from the others.
    name = re.sub(r"[^\w.=,-]+", "_", place)[-200:] + ".s"
    old, new = files.inside(folder, f"old/{name}"), files.inside(folder, f"new/{name}")
    files.write(old, before.listings[place].encode())
    files.write(new, after.listings[place].encode())
    return Listings(place, str(old), str(new))


def _side(wheel: Wheel, smoke: Report) -> Side:
    scanned = scan(wheel)
    needed = {name for info in scanned.binaries.values() for name in info.needed}
    bundled = {posixpath.basename(name) for name in scanned.binaries}
    return Side(
        audit=audit.audit_scanned(wheel, scanned, audit.Options()),
        smoke=smoke,
        files={name for name in wheel.files if not name.startswith(wheel.dist_info)},
        binaries=scanned.binaries.keys(),
        needed=needed - bundled,
    )
