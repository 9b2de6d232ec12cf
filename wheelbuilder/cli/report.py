"""Merge one wheel's reports, from any machines, into JSON, JUnit and one HTML page.

examples:
  wheelbuilder report dist/*.whl
  wheelbuilder report dist/*.whl mi300/*.gpu-*.json mi250/*.gpu-*.json --out merged
"""

from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.common import Args, Outcome, Parser, lines, worst
from wheelbuilder.reports import report as stored
from wheelbuilder.reports.merge import merge
from wheelbuilder.reports.report import Report
from wheelbuilder.reports.store import EvidenceStore


def configure(parser: Parser) -> None:
    """Declare the command."""
    hint = "a report, or a wheel to take those beside it"
    parser.add_argument("paths", metavar="FILE", type=Path, nargs="+", help=hint)
    parser.add_argument("--out", metavar="DIR", type=Path, help="default: the first file's folder")
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Merge and write."""
    merged = list(merge(report for path in args.paths for report in _reports(path)).values())
    store = EvidenceStore(args.out or args.paths[0].parent, merged[0].wheel)
    written = [*map(store.add, merged), *store.write_pages(merged[0].sha256)]
    merged = list(store.read(merged[0].sha256).reports.values())  # with what the folder had
    code = worst(report.exit_code for report in merged)
    data = {
        "ok": not code,
        "reports": [r.to_json() for r in merged],
        "files": list(map(str, written)),
    }
    verdicts = ", ".join(f"{report.kind} {report.verdict}" for report in merged)
    return Outcome(data, lines(verdicts, *map(str, written)), code)


def _reports(path: Path) -> list[Report]:
    if path.suffix != ".whl":
        return [stored.load(path)]
    evidence = EvidenceStore.beside(path).read(files.sha256(path))
    for damaged in evidence.unreadable:
        raise BadInput(damaged.cause, damaged.remedy)
    if evidence.reports:
        return list(evidence.reports.values())
    raise BadInput(f"no report of {path}'s bytes lies beside it", "Run `wheelbuilder smoke` on it.")
