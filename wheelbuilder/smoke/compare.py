"""Compare two wheels: their compiled kernels, and their contents."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from wheelbuilder.base import text
from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import Cell
from wheelbuilder.reports.changes import Change, Diff
from wheelbuilder.reports.report import Report

_METRICS = ("spills", "vgprs", "agprs", "sgprs", "lds", "occupancy")


@dataclass(frozen=True)
class Side:
    """One wheel: its reports, its files outside `.dist-info`, and the libraries that it needs."""

    audit: Report
    smoke: Report
    files: Set[str]
    binaries: Set[str]
    needed: Set[str]


def compare(old: Side, new: Side, max_new_spills: int) -> Diff:
    """Losing a native instruction, ceasing to compile, or spilling more than allowed regresses."""
    before = {cell.place: cell for cell in old.smoke.cells}
    changes = [*_contents(old, new)]
    if not new.smoke.cells:
        why = "; ".join(finding.message for finding in new.smoke.findings)
        changes.append(Change("compiles", "every kernel", "yes", why, regression=True))
    for cell in new.smoke.cells:
        changes += _cell(before[cell.place], cell, max_new_spills)
    names = [{"wheel": side.audit.wheel, "sha256": side.audit.sha256 or ""} for side in (old, new)]
    return Diff(names[0], names[1], tuple(changes))


def _cell(old: Cell, new: Cell, max_new_spills: int) -> Iterator[Change]:
    before, after = Support(old.observed), Support(new.observed)
    if before != after or old.matrix.keys() != new.matrix.keys():
        lost_matrix = bool(old.matrix and not new.matrix)
        worse = before.compiles and (lost_matrix or after.is_below(before))
        yield Change("instructions", new.place, _summary(old), _summary(new), worse)
    if not (before.compiles and after.compiles):
        return
    for name in _METRICS:
        was, now = old.metrics.get(name, 0), new.metrics.get(name, 0)
        if was != now:
            spilled = name == "spills" and now - was > max_new_spills
            yield Change(name, new.place, f"{was:g}", f"{now:g}", spilled)


def _summary(cell: Cell) -> str:
    return f"{cell.observed} ({', '.join(cell.matrix)})" if cell.matrix else cell.observed


def _contents(old: Side, new: Side) -> Iterator[Change]:
    was, now = _facts(old.audit), _facts(new.audit)
    for key in dict.fromkeys([*was, *now]):
        if was.get(key) != now.get(key):
            yield Change(*key, was.get(key, "none"), now.get(key, "none"))
    yield from _members("library", old.binaries, new.binaries)
    yield from _members("needs", old.needed, new.needed)
    yield from _members("file", old.files - old.binaries, new.files - new.binaries)


def _facts(audit: Report) -> Mapping[tuple[str, str], str]:
    facts = audit.facts
    return {
        ("size", "wheel"): text.size(facts["size"]),
        ("platform", "wheel"): facts["platform"],
        ("rocm", "wheel"): facts["rocm"] or "none",
        **{("ceiling", family): number for family, number in facts["ceilings"].items()},
    }


def _members(kind: str, old: Set[str], new: Set[str]) -> Iterator[Change]:
    for name in sorted(old ^ new):
        was, now = ("present", "absent") if name in old else ("absent", "present")
        yield Change(kind, name, was, now)
