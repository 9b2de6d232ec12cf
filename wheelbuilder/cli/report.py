"""Merge one wheel's reports, from any machines, into JSON, JUnit and one HTML page.

examples:
  wheelbuilder report dist/*.whl
  wheelbuilder report dist/*.whl mi300/*.gpu-*.json mi250/*.gpu-*.json --out merged
"""

from wheelbuilder import api
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines


def configure(parser: Parser) -> None:
    """Declare the command."""
    hint = "a report, or a wheel to take those beside it"
    parser.add_argument("paths", metavar="FILE", nargs="+", help=hint)
    parser.add_argument("--out", metavar="DIR", help="default: the first file's folder")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Merge and write."""
    result = api.report(args.paths, out=args.out, progress=to_stderr)
    outcomes = ", ".join(f"{report.kind} {report.verdict}" for report in result.reports)
    return Printout(result, lines(outcomes, *map(str, result.files)))
