"""Hold observed cells against the expectations, and make the compile tier's report of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelbuilder.pins.expectations import Expectation, Support
from wheelbuilder.reports.cells import KNOWN_GAP, Cell, Status
from wheelbuilder.reports.findings import Finding
from wheelbuilder.reports.report import Report
from wheelbuilder.smoke import rules, waivers
from wheelbuilder.smoke.expectations import Expectations
from wheelbuilder.smoke.observed import Observed

_UNKNOWN_TARGET = re.compile(
    r"unsupported (target|arch)[^;]*|[^;]*not a recognized processor", re.IGNORECASE
)


def report(blank: Report, parts: Sequence[Observed], expectations: Expectations) -> Report:
    """Fill in a report that names the wheel."""
    facts = {**blank.facts, **{key: value for part in parts for key, value in part.facts.items()}}
    cells = tuple(
        judged(cell, expectations.of(cell.kernel, cell.target, facts["triton"]))
        for part in parts
        for cell in part.cells
    )
    findings = (*(finding for part in parts for finding in part.findings), *failures(cells))
    return waivers.marked(replace(blank, findings=findings, cells=cells, facts=facts), expectations)


def judged(cell: Cell, expectation: Expectation) -> Cell:
    """The cell with its status: what was observed, or `failed` if that is less than expected."""
    observed, expected = Support(cell.observed), expectation.status or Support.NATIVE
    if cell.status == Status.UNSUPPORTED:
        return cell  # a config that its autotuner passed over: nothing is expected of it
    cell = replace(cell, expected=expected)
    if observed.is_below(expected):
        return replace(cell, status=Status.FAILED, note=_shortfall(cell))
    if observed == expected and expectation.gap:
        cell = replace(cell, note=KNOWN_GAP + expectation.gap, gap=expectation.gap)
    if not observed.compiles:
        return replace(cell, status=Status.UNSUPPORTED)
    return replace(cell, status=Status.PASSED if cell.is_program else Status(observed))


def failures(cells: Sequence[Cell]) -> Iterator[Finding]:
    """A finding for each failed cell; but just one for a target that this Triton does not know."""
    unknown = dict(_unknown_targets(cells))
    for target, why in unknown.items():
        yield rules.UNKNOWN_TARGET.found(target, f"this Triton compiles nothing for it: {why}")
    for cell in cells:
        if cell.status == Status.FAILED and cell.target not in unknown:
            yield (rules.WORKLOAD if cell.is_program else rules.KERNEL).found(cell.place, cell.note)


def _shortfall(cell: Cell) -> str:
    if cell.workload and cell.note:
        return cell.note  # all that is expected of it is to work, and the note says why it did not
    found = ", ".join(cell.matrix or cell.conversions) or "no matrix or conversion instruction"
    return f"expected {cell.expected}, but it is {cell.observed}: {cell.note or found}"


def _unknown_targets(cells: Sequence[Cell]) -> Iterator[tuple[str, str]]:
    for target in dict.fromkeys(cell.target for cell in cells if cell.status == Status.FAILED):
        own = [cell for cell in cells if cell.target == target and not cell.is_program]
        said = [match[0].strip() for cell in own if (match := _UNKNOWN_TARGET.search(cell.note))]
        if said and not any(cell.metrics for cell in own):
            yield target, said[0]
