"""Diagnose a Triton install and this machine, as text to paste into a bug report.

examples:
  wheelbuilder doctor
  wheelbuilder doctor --python .venv/bin/python --json
  wheelbuilder doctor --clean-cache
"""

import sys

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import text
from wheelbuilder.base.cache import Cache
from wheelbuilder.cli.common import Args, Outcome, Parser, lines
from wheelbuilder.diagnose.doctor import examine
from wheelbuilder.reports import findings
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.toolchain import pythons


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("--python", default=sys.executable, help="default: the running one")
    parser.add_switch("--clean-cache", "remove the damaged entries of Triton's cache")
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Examine and report."""
    sandbox = Sandbox("auto", pin_sets.load().image, Cache.default())
    found = examine(pythons.named(args.python), sandbox, clean_cache=args.clean_cache)
    code = findings.exit_code(found.findings)
    data = {"ok": not code, **found.facts, "findings": [f.to_json() for f in found.findings]}
    rows = [(name.replace("_", " "), _shown(value)) for name, value in found.facts.items()]
    closing = f"doctor: {findings.tally(found.findings)}"
    return Outcome(
        data, lines(text.table(rows) + "\n", findings.render(found.findings), closing), code
    )


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ("; ".join(value) if isinstance(value, list) else str(value or "")) or "none"
