"""Audit two wheels, compile the catalogue with each, and compare."""

import posixpath
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base.errors import BadInput
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.reports.changes import Diff
from wheelbuilder.smoke.compare import Side, compare
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.scan import scan


def run(old: Path, new: Path, smoker: Smoker, max_new_spills: int) -> Diff:
    """What changes for users from one wheel to the other."""
    # Both are opened first, so that a mistyped second path costs no compiling.
    with open_wheel(old) as old_wheel, open_wheel(new) as new_wheel:
        before = _side(old_wheel, smoker)
        if not before.smoke.cells:
            why = before.smoke.findings[0].message
            raise BadInput(f"{old.name} compiles nothing: {why}", "Compare with one that works.")
        return compare(before, _side(new_wheel, smoker), max_new_spills)


def _side(wheel: Wheel, smoker: Smoker) -> Side:
    scanned = scan(wheel)
    needed = {name for info in scanned.binaries.values() for name in info.needed}
    bundled = {posixpath.basename(name) for name in scanned.binaries}
    return Side(
        audit=audit.audit_scanned(wheel, scanned, audit.Options()),
        smoke=smoker.compile_wheel(wheel.path),
        files={name for name in wheel.files if not name.startswith(wheel.dist_info)},
        binaries=scanned.binaries.keys(),
        needed=needed - bundled,
    )
