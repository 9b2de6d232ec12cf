"""A user's expectation that lets a cell pass is a waiver, and the report says so.

The shipped table is the standard. Its known gaps are upstream's, and are no waivers.
"""

from dataclasses import replace

from packaging.version import InvalidVersion

from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import KNOWN_GAP, Cell, Status
from wheelbuilder.reports.report import Report
from wheelbuilder.smoke import expectations, rules
from wheelbuilder.smoke.expectations import Expectations


def marked(report: Report, used: Expectations | None = None) -> Report:
    """The report with a waived finding for each cell that the shipped table alone would fail.

    `used` is the table that the run had. Without it, the cells' notes give the reasons.
    """
    triton = report.facts.get("triton")
    if not (report.cells and isinstance(triton, str)):
        return report
    shipped = expectations.load()
    has_finding = {finding.file for finding in report.findings}
    waived = []
    for cell in report.cells:
        if cell.status == Status.FAILED or cell.place in has_finding:
            continue
        try:
            shortfall = _shortfall(cell, shipped, triton)
        except InvalidVersion:
            return report  # no tier wrote this report
        if shortfall:
            reason = _reason(cell, used, triton)
            waived.append(rules.KERNEL.found(cell.place, shortfall).waived(reason))
    return replace(report, findings=(*report.findings, *waived))


def _reason(cell: Cell, used: Expectations | None, triton: str) -> str:
    if cell.is_known_gap:
        return cell.note.removeprefix(KNOWN_GAP)
    return used.of(cell.kernel, cell.target, triton).gap if used else ""


def _shortfall(cell: Cell, shipped: Expectations, triton: str) -> str:
    """How a cell that was let pass falls short of the shipped table; empty if it does not."""
    if cell.status == Status.PASSED:
        row = shipped.of_values(cell.kernel, cell.target, triton)
        by_shipped_row = row is not None and cell.gap == row.gap
        return "some of its values are wrong" if cell.is_known_gap and not by_shipped_row else ""
    if not cell.is_amd or (cell.workload and not cell.expected):  # a config that was passed over
        return ""
    standard = shipped.of(cell.kernel, cell.target, triton).status
    # An old GPU report says only that the kernel did not run.
    observed = cell.observed or cell.status
    if standard and observed in tuple(Support) and Support(observed).is_below(standard):
        return f"it should be {standard}, but it is {observed}"
    return ""
