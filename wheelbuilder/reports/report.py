"""Reports: the results of one kind of check on one wheel's exact bytes, and their files."""

import glob
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.reports.cells import Cell, merge_cells
from wheelbuilder.reports.findings import SEVERITIES, Finding, exit_code

FORMAT = 1
KINDS = ("audit", "load", "smoke", "gpu")
_OWN_KEYS = ("format", "kind", "wheel", "sha256", "ok", "findings", "cells")


@dataclass(frozen=True)
class Report:
    """`facts` are further top-level JSON keys, such as an audit's `platform`.

    `sha256` is None for a Triton that was tested as installed, with no wheel to bind it to.
    """

    kind: str
    wheel: str
    sha256: str | None
    findings: tuple[Finding, ...] = ()
    cells: tuple[Cell, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        """0 only if every check ran and passed."""
        return exit_code(self.findings)

    @property
    def ok(self) -> bool:
        """Whether every check ran and passed."""
        return self.exit_code == 0

    @property
    def verdict(self) -> str:
        """`passed`, `failed` or `incomplete`."""
        return {0: "passed", 1: "failed"}.get(self.exit_code, "incomplete")

    @property
    def cuda_only(self) -> bool:
        """Whether kernels ran, but none on an AMD GPU."""
        return bool(self.cells) and all(cell.backend != "hip" for cell in self.cells)

    def passed_targets(self, kernels: Collection[str]) -> list[str]:
        """The AMD targets, never CUDA's, on which all these kernels were tried and none failed."""
        tried: dict[str, dict[str, set[str]]] = {}
        for cell in self.cells:
            if cell.backend == "hip":
                tried.setdefault(cell.target, {}).setdefault(cell.kernel, set()).add(cell.status)
        return [
            target
            for target, statuses in tried.items()
            if set(kernels) <= statuses.keys()
            and not any("failed" in seen for seen in statuses.values())
        ]

    def to_json(self) -> dict[str, Any]:
        """The stored form."""
        return {
            "format": FORMAT,
            "kind": self.kind,
            "wheel": self.wheel,
            "sha256": self.sha256,
            "ok": self.ok,
            **self.facts,
            "findings": [finding.to_json() for finding in self.findings],
            "cells": [cell.to_json() for cell in self.cells],
        }


def from_json(document: dict[str, Any], origin: object) -> Report:
    """A stored report. `ok` is computed again, never believed."""
    files.check_format(document, FORMAT, origin)
    try:
        report = Report(
            kind=document["kind"],
            wheel=document["wheel"],
            sha256=document["sha256"],
            findings=tuple(Finding(**finding) for finding in document["findings"]),
            cells=tuple(Cell(**cell) for cell in document["cells"]),
            facts={key: value for key, value in document.items() if key not in _OWN_KEYS},
        )
        _validate(report)
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(
            f"{origin} is not a wheelbuilder report ({type(error).__name__}: {error})",
            "Run the check again to make a new one.",
        ) from error
    return report


def _validate(report: Report) -> None:
    texts = [report.wheel, report.sha256 or ""]
    for finding in report.findings:
        texts += [finding.rule, finding.file, finding.message, finding.remedy, finding.waiver]
    for cell in report.cells:
        texts += [cell.kernel, cell.target, cell.device, cell.note, *cell.matrix, *cell.conversions]
    if report.kind not in KINDS or any(f.severity not in SEVERITIES for f in report.findings):
        raise ValueError("unknown kind or severity")
    if not all(isinstance(value, str) for value in texts):
        raise TypeError("a text field holds something else")


def load(path: Path) -> Report:
    """The report in a file."""
    return from_json(files.read_json(path), path)


def path_for(folder: Path, report: Report) -> Path:
    """Where a report is kept: `WHEEL.KIND.json`, with the GPUs named so that machines differ."""
    gpus = sorted({Path(cell.target).name for cell in report.cells}) if report.kind == "gpu" else []
    return folder / f"{Path(report.wheel).name}.{'-'.join([report.kind, *gpus])}.json"


def save(folder: Path, report: Report) -> Path:
    """Write a report where `beside` will find it."""
    path = path_for(folder, report)
    files.write(path, files.json_bytes(report.to_json()))
    return path


def beside(wheel: Path) -> list[Path]:
    """The report files next to a wheel, whichever bytes they are of."""
    patterns = (f"{glob.escape(wheel.name)}.{kind}*.json" for kind in KINDS)
    return [path for pattern in patterns for path in sorted(wheel.parent.glob(pattern))]


def merge(reports: Iterable[Report]) -> list[Report]:
    """One report for each kind, from any machines. A failure anywhere stays a failure."""
    reports = list(reports)
    if len({(report.sha256 or report.wheel) for report in reports}) > 1:
        subjects = sorted({f"{report.wheel} ({report.sha256})" for report in reports})
        raise CheckFailed(
            "\n  ".join(["these reports are of different bytes:", *subjects]),
            "Merge only the reports of one wheel.",
        )
    groups = ([report for report in reports if report.kind == kind] for kind in KINDS)
    return [_merge_kind(group) for group in groups if group]


def _merge_kind(group: list[Report]) -> Report:
    cells = merge_cells(cell for report in group for cell in report.cells)
    tested = {cell.target for cell in cells if cell.backend == "hip"}
    findings = {
        (finding.rule, finding.file, finding.message): finding
        for report in group
        for finding in report.findings
        # What one machine could not run is settled once another has run it.
        if not (finding.severity == "not-run" and finding.file in tested)
    }
    facts: dict[str, Any] = {}
    for key, value in (item for report in group for item in report.facts.items()):
        earlier = facts.get(key)
        both_lists = isinstance(value, list) and isinstance(earlier, list)
        facts[key] = facts[key] + [v for v in value if v not in facts[key]] if both_lists else value
    return replace(group[0], findings=tuple(findings.values()), cells=cells, facts=facts)
