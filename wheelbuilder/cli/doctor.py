"""Diagnose a Triton install and this machine, as text to paste into a bug report.

examples:
  wheelbuilder doctor
  wheelbuilder doctor --python .venv/bin/python --json
  wheelbuilder doctor --clean-cache
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("--python", help="default: the running one")
    parser.add_switch("--clean-cache", "remove the damaged entries of Triton's cache")
    parser.runs(run)


def run(args: Args) -> Printout:
    """Examine and report."""
    result = api.doctor(python=args.python, clean_cache=args.clean_cache, progress=to_stderr)
    rows = [(name.replace("_", " "), _shown(value)) for name, value in result.facts.items()]
    closing = f"doctor: {findings.tally(result.findings)}"
    return Printout(
        result, lines(text.table(rows) + "\n", findings.render(result.findings), closing)
    )


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not value:
        return "none"
    return "; ".join(value) if isinstance(value, list) else str(value)
