"""Merge one wheel's reports into a folder, and write its pages."""

from collections.abc import Sequence
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.reports import report as report_format
from wheelbuilder.reports.merge import merge
from wheelbuilder.reports.report import Report
from wheelbuilder.reports.store import EvidenceStore


def merge_into(folder: Path, paths: Sequence[Path]) -> tuple[list[Report], list[Path]]:
    """The reports that the folder then has, with those it had before; and the files written."""
    merged = list(merge(report for path in paths for report in _reports(path)).values())
    wheel, sha256 = merged[0].wheel, merged[0].sha256
    store = EvidenceStore(folder, wheel)
    written = [store.add(report) for report in merged]
    written += store.write_pages(sha256)
    return list(store.read(sha256).reports.values()), written


def _reports(path: Path) -> list[Report]:
    """The report in a file, or those beside a wheel."""
    if path.suffix != ".whl":
        return [report_format.load(path)]
    evidence = EvidenceStore.beside(path).read(files.sha256(path))
    if evidence.unreadable:
        raise BadInput(evidence.unreadable[0].cause, evidence.unreadable[0].remedy)
    if not evidence.reports:
        raise BadInput(
            f"no report of {path}'s bytes lies beside it", "Run `wheelbuilder smoke` on it."
        )
    return list(evidence.reports.values())
