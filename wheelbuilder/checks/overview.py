"""Put a Triton's reports into one verdict for its user: what was checked, and what to do next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from packaging.version import Version

from wheelbuilder import amd_backend
from wheelbuilder.audit import rules as audit_rules
from wheelbuilder.base import errors, text
from wheelbuilder.checks import known_faults, rules
from wheelbuilder.checks.plan import Plan
from wheelbuilder.kernels import faults
from wheelbuilder.pins import lookup
from wheelbuilder.pins.values import INDUCTOR, SWEEP
from wheelbuilder.reports import cells as cell_tools
from wheelbuilder.reports.cells import Cell, Status
from wheelbuilder.reports.findings import Finding, Severity, exit_code
from wheelbuilder.reports.kinds import Kind
from wheelbuilder.reports.report import Outcome, Report

_OUTCOMES = {
    errors.PASSED: Outcome.PASSED,
    errors.FAILED: Outcome.FAILED,
    errors.COULD_NOT_RUN: Outcome.INCOMPLETE,
}
_TITLES = {"": "catalogue", faults.GROUP: "known faults", INDUCTOR: "torch.compile"}
# These faults are of one binary, and so stay with it. Those of the archive reach every user.
_OF_A_BINARY = {
    rule.id
    for rule in (
        *(audit_rules.SEARCH_PATH, audit_rules.UNRESOLVED, audit_rules.EXECUTABLE_STACK),
        *(audit_rules.SYMBOL_VERSION, audit_rules.SYMBOL_TOO_NEW, audit_rules.NOT_EXECUTABLE),
        *(audit_rules.DUPLICATE_LIBRARY, audit_rules.DLOPEN_NEAR_MISS, audit_rules.LLVM_EXPORTS),
    )
}


class Answer(StrEnum):
    """To the question whether a Triton is safe."""

    SAFE = "safe"
    NOT_SAFE = "not safe"
    UNKNOWN = "not known"


_ANSWERS = {
    errors.PASSED: Answer.SAFE,
    errors.FAILED: Answer.NOT_SAFE,
    errors.COULD_NOT_RUN: Answer.UNKNOWN,
}


@dataclass(frozen=True)
class Row:
    """One check, in a line."""

    name: str
    outcome: Outcome
    summary: str


@dataclass(frozen=True)
class Overview:
    """`harmless` has the faults of packaging that no user of an AMD GPU can meet."""

    verdict: Answer
    wheel: str
    sha256: str | None
    torch: str
    targets: tuple[str, ...]
    checks: tuple[Row, ...]
    next: tuple[str, ...]
    findings: tuple[Finding, ...]
    harmless: tuple[Finding, ...]


def of(reports: Sequence[Report], plan: Plan) -> Overview:
    """The overview of one Triton's reports, of which one is the compile tier's."""
    by_kind = {report.kind: report for report in reports}
    smoke = by_kind[Kind.SMOKE]
    audited = by_kind[Kind.AUDIT].findings if Kind.AUDIT in by_kind else ()
    harmless = tuple(filter(_is_harmless, audited))
    findings = tuple(f for report in reports for f in report.findings if f not in harmless)
    return Overview(
        verdict=_ANSWERS[exit_code(findings)],
        wheel=smoke.wheel,
        sha256=smoke.sha256,
        torch=f"torch {smoke.facts['torch']}"
        if "torch" in smoke.facts
        else plan.pins.rocm.public_torch,
        targets=tuple(target.name for target in plan.targets),
        checks=tuple(row for report in reports for row in _rows(report, plan, harmless)),
        next=tuple(_next_steps(smoke, findings, plan, Kind.GPU in by_kind)),
        findings=findings,
        harmless=harmless,
    )


def _is_harmless(finding: Finding) -> bool:
    member = finding.file
    is_unused = member.startswith("triton/backends/nvidia/") or amd_backend.is_for_tests(member)
    return is_unused and finding.rule in _OF_A_BINARY


def _rows(report: Report, plan: Plan, harmless: Sequence[Finding]) -> Iterator[Row]:
    if report.kind == Kind.SMOKE:
        yield from _compiled(report, plan)
        return
    own = [finding for finding in report.findings if finding not in harmless]
    summary = text.some(dict.fromkeys(finding.rule for finding in own))
    if report.kind == Kind.AUDIT and harmless:
        aside = f"{text.plural(len(harmless), 'fault')} of packaging that cannot harm you"
        summary = f"{summary}; and {aside}" if summary else aside
    elif report.kind == Kind.LOAD and "system" in report.facts:
        summary = summary or f"on {report.facts['system']}"
    yield Row(report.kind, _OUTCOMES[exit_code(own)], summary or _summary(report.cells))


def _compiled(report: Report, plan: Plan) -> Iterator[Row]:
    groups = cell_tools.by_workload(report.cells)
    planned = ["", faults.GROUP] if plan.known_faults else [""]
    planned += [workload.name for workload in plan.workloads] + ([SWEEP] if plan.sweep else [])
    not_run = {finding.workload_not_run: finding for finding in report.findings}
    for name in planned:
        cells, title = groups.get(name, []), _TITLES.get(name, cell_tools.label(name))
        if any(cell.status == Status.FAILED for cell in cells):
            yield Row(title, Outcome.FAILED, _summary(cells))
        elif name in not_run or not cells:
            why = not_run[name].message.partition(": ")[2] if name in not_run else "not run"
            yield Row(title, Outcome.INCOMPLETE, why)
        else:
            yield Row(title, Outcome.PASSED, _summary(cells))


def _summary(cells: Sequence[Cell]) -> str:
    kernels = {cell.kernel for cell in cells if not cell.is_program}
    counts = {
        "miscompiled": {cell.kernel for cell in cells if cell.breaches},
        "failed": {c.kernel for c in cells if c.status == Status.FAILED and not c.breaches},
        "with a known gap": {cell.kernel for cell in cells if cell.is_known_gap},
    }
    parts = [text.plural(len(kernels), "kernel")] if cells else []
    parts += [f"{len(names & kernels)} {what}" for what, names in counts.items() if names & kernels]
    suites = [cell for cell in cells if cell.tests]
    worst = max(suites, key=lambda cell: cell.status == Status.FAILED, default=None)
    return ", ".join(parts) + (f"; {cell_tools.tally_of_tests(worst.tests)}" if worst else "")


def _next_steps(
    smoke: Report, findings: Sequence[Finding], plan: Plan, was_launched: bool
) -> Iterator[str]:
    pins = plan.pins
    is_shipped = pins.path in lookup.shipped_torches().values()
    choice = f"--torch {pins.name.removeprefix('torch-')}" if is_shipped else f"--pins {pins.path}"
    version = smoke.facts.get("triton")
    is_another = (
        version and Version(version).release[:2] != Version(pins.triton.version).release[:2]
    )
    stopping = [f for f in findings if f.severity in (Severity.ERROR, Severity.NOT_RUN)]

    mends = known_faults.needed_mends(smoke)
    if stopping and mends and set(mends) <= set(pins.triton.mends):
        mended = f"Triton {pins.triton.version} with its known miscompiles mended"
        yield f"`wheelbuilder build {choice}` gives {mended}. Check that wheel in this one's place."
        stopping = [finding for finding in stopping if finding.rule != rules.MISCOMPILED.id]
    if is_another:
        torch = pins.rocm.public_torch
        yield f"This is Triton {version}, and {torch} requires {pins.triton.version}."
    yield from dict.fromkeys(finding.remedy for finding in stopping)
    if not any(each.severity == Severity.ERROR for each in findings):
        if all(workload.is_shipped for workload in plan.workloads):
            yield 'To try your own kernels too, add --workload "pytest tests".'
        if not was_launched:
            yield "No kernel was run, so no value was checked. On a GPU, add --gpu."
