"""A report: the results of one kind of check on one wheel's exact bytes, and its stored form."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from wheelbuilder.base import errors, files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.reports.cells import Cell, Status
from wheelbuilder.reports.findings import Finding, exit_code
from wheelbuilder.reports.kinds import Kind

FORMAT = 1
_FACT_TYPES = {"ceilings": dict, "loaded": list, "devices": list, "triton": str}
_OWN_KEYS = ("format", "kind", "wheel", "sha256", "ok", "findings", "cells", "programs")


class Outcome(StrEnum):
    """How a report came out."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Report:
    """`facts` are further top-level JSON keys, such as an audit's `platform`.

    `sha256` is None for a Triton that was tested as installed, with no wheel to bind it to.
    """

    kind: Kind
    wheel: str
    sha256: str | None
    findings: tuple[Finding, ...] = ()
    cells: tuple[Cell, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        """0 only if every check ran and passed."""
        if any(cell.status == Status.FAILED for cell in self.cells):
            return errors.FAILED
        return exit_code(self.findings)

    @property
    def ok(self) -> bool:
        """Whether every check ran and passed."""
        return self.exit_code == errors.PASSED

    @property
    def verdict(self) -> Outcome:
        """The exit code, as a word."""
        if self.ok:
            return Outcome.PASSED
        return Outcome.FAILED if self.exit_code == errors.FAILED else Outcome.INCOMPLETE

    @property
    def cuda_only(self) -> bool:
        """Whether kernels ran, but none on an AMD GPU."""
        return bool(self.cells) and not any(cell.is_amd for cell in self.cells)

    def passed_targets(self, kernels: Collection[str]) -> list[str]:
        """The AMD targets, never CUDA's, on which all these kernels were tried and none failed."""
        tried: dict[str, set[str]] = {}
        failed = set()
        for cell in self.cells:
            if not cell.counts_for_target:
                continue
            tried.setdefault(cell.target, set()).add(cell.kernel)
            if cell.status == Status.FAILED:
                failed.add(cell.target)
        return [
            target
            for target, names in tried.items()
            if names.issuperset(kernels) and target not in failed
        ]

    def to_json(self) -> dict[str, Any]:
        """The stored form."""
        # A workload's own cell is no kernel's, so whoever reads `cells` does not meet it there.
        programs = [cell.to_json() for cell in self.cells if cell.is_program]
        return {
            "format": FORMAT,
            "kind": self.kind,
            "wheel": self.wheel,
            "sha256": self.sha256,
            "ok": self.ok,
            **self.facts,
            "findings": [finding.to_json() for finding in self.findings],
            "cells": [cell.to_json() for cell in self.cells if not cell.is_program],
            **({"programs": programs} if programs else {}),
        }


def from_json(document: dict[str, Any], origin: object) -> Report:
    """A stored report. `ok` is computed again, never believed."""
    files.check_format(document, FORMAT, origin)
    try:
        if not (isinstance(document["findings"], list) and isinstance(document["cells"], list)):
            raise TypeError("findings and cells are not both lists")
        report = Report(
            kind=Kind(document["kind"]),
            wheel=document["wheel"],
            sha256=document["sha256"],
            findings=tuple(map(Finding.from_json, document["findings"])),
            cells=tuple(map(Cell.from_json, document["cells"] + document.get("programs", []))),
            facts={key: value for key, value in document.items() if key not in _OWN_KEYS},
        )
        _check_types(report)
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(
            f"{origin} is not a wheelbuilder report ({type(error).__name__}: {error})",
            "Run the check again to make a new one.",
        ) from error
    return report


def load(path: Path) -> Report:
    """The report in a file."""
    return from_json(files.read_json(path), path)


def _check_types(report: Report) -> None:
    """Raise TypeError now, so that no page or merge meets a value of the wrong type later."""
    texts = [report.wheel, "" if report.sha256 is None else report.sha256]
    for finding in report.findings:
        texts += [finding.rule, finding.file, finding.message, finding.remedy, finding.waiver]
        if not isinstance(finding.details, dict):
            raise TypeError("a finding's details are no object")
    for cell in report.cells:
        texts += [cell.kernel, cell.target, cell.backend, cell.device, cell.note]
        texts += [cell.observed, cell.expected]
        for numbers in (cell.matrix, cell.conversions, cell.metrics):
            if not (isinstance(numbers, dict) and set(map(type, numbers.values())) <= {int, float}):
                raise TypeError("a cell's counts or metrics are not numbers by name")
    if not all(isinstance(value, str) for value in texts):
        raise TypeError("a text field holds something else")
    for name, kind in _FACT_TYPES.items():
        if name in report.facts and not isinstance(report.facts[name], kind):
            raise TypeError(f"{name} is not of type {kind.__name__}")
