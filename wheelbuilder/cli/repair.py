"""Write a repaired copy of a wheel. It gets its name only if it passes the audit.

Search paths are always cleaned and completed, a needless executable stack is cleared, and
RECORD is rebuilt. Libraries are bundled from --lib-dir only, never from this machine.

examples:
  wheelbuilder repair triton-3.5.1-*.whl --out fixed --name pytorch-triton-rocm
  wheelbuilder repair a.whl --out fixed --lib-dir /opt/rocm/lib --add libhsa-runtime64.so --strip
"""

from pathlib import Path

from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.audit import add_audit_flags, audit_options, describe
from wheelbuilder.cli.common import Args, Outcome, Parser, checked, lines
from wheelbuilder.pins import values
from wheelbuilder.pipeline import repair
from wheelbuilder.rewrite.repair import RepairRequest


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheel", metavar="WHEEL", type=Path)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="where to write")
    parser.add_argument("--name", type=checked(values.project), help="the new project name")
    parser.add_argument("--version", type=checked(values.any_version), help="the new version")
    parser.add_argument("--policy", type=checked(values.policy), help="the policy to tag it with")
    parser.add_list("--lib-dir", "DIR", "a folder to bundle needed libraries from", Path)
    parser.add_list("--add", "LIB", "a library to bundle that is opened with dlopen")
    parser.add_list("--remove", "GLOB", "members to leave out")
    parser.add_switch("--strip", "remove symbols and debug data")
    add_audit_flags(parser)
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Repair one wheel."""
    for folder in args.lib_dir:
        if not folder.is_dir():
            raise BadInput(f"--lib-dir {folder} is not a folder", "Check the path.")
    request = RepairRequest(
        name=args.name,
        version=args.version,
        policy=args.policy,
        lib_dirs=args.lib_dir,
        add=args.add,
        exclude=args.exclude,
        remove=args.remove,
        strip_tool=repair.strip_tool(args.wheel) if args.strip else None,
    )
    report = repair.run(args.wheel, args.out, request, audit_options(args))
    path = str(args.out / report.wheel) if report.ok else None
    closing = f"wrote {path}" if path else "nothing was written"
    return Outcome(
        {**report.to_json(), "path": path}, lines(describe(report), closing), report.exit_code
    )
