"""Build into an output folder: wheels that passed there, and the reports of the rest apart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import console, files
from wheelbuilder.base.errors import CheckFailed
from wheelbuilder.judge import rules
from wheelbuilder.pipeline.build import Builder, BuiltWheel
from wheelbuilder.records import provenance
from wheelbuilder.reports.findings import Finding
from wheelbuilder.reports.report import Kind, Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.rewrite import assemble

FAILED_FOLDER = "failed"
"""Below the output folder. It gets reports only, never a wheel."""


def build_into(builder: Builder, pythons: Sequence[str], out: Path) -> list[BuiltWheel]:
    """Build for each Python, or for the default one, stopping at the first that fails."""
    files.check_can_make(out)
    results: list[BuiltWheel] = []
    for python in dict.fromkeys(pythons or [builder.pins.wheel.default_python]):
        try:
            built = builder.build(python)
        except CheckFailed as failure:
            name = str(assemble.wheel_name(builder.pins, python))
            _keep_failure(out, [_report_of(failure, name)], ())
            raise
        if built.path is None:
            _keep_failure(out, list(built.verdict.reports.values()), built.verdict.findings)
            return [*results, built]
        # One abi3 wheel serves several Pythons.
        if not any(earlier.name == built.name for earlier in results):
            results.append(_deliver(built, built.path, out))
    return results


def _deliver(built: BuiltWheel, wheel: Path, out: Path) -> BuiltWheel:
    """Copy a wheel that passed: its reports first, and itself last."""
    for suffix in (provenance.SUFFIX, provenance.SBOM_SUFFIX):
        files.copy(wheel.with_name(built.name + suffix), out / (built.name + suffix))
    store = EvidenceStore(out, built.name)
    for report in built.verdict.reports.values():
        store.record(report)
    store.write_pages(built.sha256, built.verdict.findings)
    files.copy(wheel, out / built.name)

    EvidenceStore(out / FAILED_FOLDER, built.name).clear()
    with suppress(OSError):  # there is none, or it has another wheel's reports
        (out / FAILED_FOLDER).rmdir()
    return replace(built, path=out / built.name)


def _keep_failure(out: Path, reports: Sequence[Report], judged: Sequence[Finding]) -> None:
    store = EvidenceStore(out / FAILED_FOLDER, reports[0].wheel)
    store.clear()
    for report in reports:
        store.record(report)
    page, _ = store.write_pages(reports[0].sha256, judged)
    console.say(f"the failed build's report is {page}")


def _report_of(failure: CheckFailed, wheel: str) -> Report:
    finding = rules.BUILD_FAILED.found(wheel, failure.cause, output=failure.output)
    return Report(Kind.BUILD, wheel, None, (replace(finding, remedy=failure.remedy),))
