"""Whether a wheel has any of the faults that were reported upstream."""

import json
from dataclasses import replace

from wheelbuilder.base import console
from wheelbuilder.checks import probing, rules, verdicts
from wheelbuilder.checks.trial import Checked, Trial
from wheelbuilder.kernels import faults
from wheelbuilder.records import build_record
from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.reports.kinds import Kind
from wheelbuilder.reports.report import Report


def run(trial: Trial) -> Checked:
    """Compile each fault's kernel. Wrong values fail; a kernel that does not compile is a gap."""
    plan, blank = trial.plan, trial.blank(Kind.SMOKE)
    if not plan.known_faults:
        return Checked(blank)
    places = [(fault, t) for fault in faults.known() for t in plan.targets if fault.is_for(t.name)]
    with console.step("Look for the known faults"):
        results = probing.compile_each(trial, faults.GROUP, places)
    tried = [(fault, result) for (fault, _), result in zip(places, results, strict=True)]
    report = replace(blank, cells=tuple(probing.cell_of(r, fault.effect) for fault, r in tried))

    record = None if trial.installed else build_record.of(trial.wheel)
    lacking = [mend for mend in needed_mends(report) if not (record and mend in record.mends)]
    findings = []
    for fault, result in tried:
        remedy = how_to_add(lacking, record) if fault.mend in lacking else rules.MISCOMPILED.remedy
        for finding in result.miscompiles(remedy):
            about = {"reports": list(fault.reports), "mend": fault.mend}
            findings.append(replace(finding, details={**finding.details, **about}))
    report = verdicts.with_breaches_failed(replace(report, findings=tuple(findings)), plan)
    return Checked(report, {r.cell.place: r.code.listing for r in results if r.code})


def depends_on(trial: Trial) -> object:
    """The table of faults is a part of the code's key."""
    return trial.plan.known_faults, trial.plan.for_compiling


def needed_mends(report: Report) -> list[str]:
    """The mends of the faults that give wrong values in a report, in the table's order."""
    wrong = {cell.kernel for cell in report.cells if cell.breaches}
    return list(dict.fromkeys(f.mend for f in faults.known() if f.mend and f.cell in wrong))


def how_to_add(lacking: list[str], record: BuildRecord | None) -> str:
    """The remedy for a wheel that lacks these mends."""
    if record and any(item.role == "local-source" for item in record.inputs):
        patches = ", ".join(f"wheelbuilder/pins/mends/{name}.patch" for name in lacking)
        return f"--source builds a tree as it stands: `git apply --unidiff-zero` {patches} in it."
    all_mends = json.dumps([*(record.mends if record else ()), *lacking])
    return f"Build it with this line in the pin file's [triton]: mends = {all_mends}"
