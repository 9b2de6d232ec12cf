"""Show what a bump does to users: instructions, spills, registers, files and symbol ceilings.

Exits with 1 if a kernel loses a native instruction, stops compiling, or spills much more.

examples:
  wheelbuilder diff old/*.whl dist/*.whl
  wheelbuilder diff old/*.whl dist/*.whl --target gfx942 --markdown
"""

import posixpath
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder import pins as pin_sets
from wheelbuilder.base import errors
from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.common import Args, Outcome, Parser
from wheelbuilder.cli.smoke import add_plan_flags, smoker_for
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.smoke.compare import Side, compare
from wheelbuilder.wheel.archive import Wheel, open_wheel
from wheelbuilder.wheel.scan import scan


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("old", metavar="OLD.whl", type=Path)
    parser.add_argument("new", metavar="NEW.whl", type=Path)
    parser.add_pins()
    add_plan_flags(parser)
    parser.add_argument(
        "--max-new-spills", metavar="N", type=int, default=32, help="in one kernel (default: 32)"
    )
    parser.add_switch("--markdown", "print Markdown for a pull request")
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Compile the catalogue with both wheels, and compare."""
    smoker = smoker_for(args, pin_sets.load(args.pins))
    with open_wheel(args.old) as old_wheel, open_wheel(args.new) as new_wheel:
        old = _side(old_wheel, smoker)
        if not old.smoke.cells:
            why = old.smoke.findings[0].message
            raise BadInput(
                f"{args.old.name} compiles nothing: {why}", "Compare with one that works."
            )
        diff = compare(old, _side(new_wheel, smoker), args.max_new_spills)
    shown = diff.to_markdown() if args.markdown else diff.to_text()
    return Outcome(diff.to_json(), shown, errors.FAILED if diff.regressions else errors.PASSED)


def _side(wheel: Wheel, smoker: Smoker) -> Side:
    scanned = scan(wheel)
    needed = {name for info in scanned.binaries.values() for name in info.needed}
    return Side(
        audit=audit.audit_scanned(wheel, scanned, audit.Options()),
        smoke=smoker.compile_wheel(wheel.path),
        files={name for name in wheel.files if not name.startswith(wheel.dist_info)},
        binaries=scanned.binaries.keys(),
        needed=needed - set(map(posixpath.basename, scanned.binaries)),
    )
