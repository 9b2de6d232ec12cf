"""Write a repaired copy of a wheel. It gets its name only if it passes the audit.

Search paths are cleaned and completed, and a needless executable stack or link to libpython is
removed, unless its rule is waived. RECORD is rebuilt, and the changes are listed. Libraries are
bundled from --lib-dir only, never from this machine.

examples:
  wheelbuilder repair triton-3.5.1-*.whl --out fixed --name pytorch-triton-rocm
  wheelbuilder repair a.whl --out fixed --lib-dir /opt/rocm/lib --add libhsa-runtime64.so --strip
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.audit import add_audit_flags, describe
from wheelbuilder.cli.common import Args, Parser, Printout, lines


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheel", metavar="WHEEL")
    parser.add_argument("--out", metavar="DIR", required=True, help="where to write")
    parser.add_argument("--name", help="the new project name")
    parser.add_argument("--version", help="the new version")
    parser.add_argument("--policy", help="the policy to tag it with")
    parser.add_list("--lib-dir", "DIR", "a folder to bundle needed libraries from")
    parser.add_list("--add", "LIB", "a library to bundle that is opened with dlopen")
    parser.add_list("--remove", "GLOB", "members to leave out")
    parser.add_switch("--strip", "remove symbols and debug data")
    add_audit_flags(parser)
    parser.runs(run)


def run(args: Args) -> Printout:
    """Repair one wheel."""
    result = api.repair(
        args.wheel,
        out=args.out,
        name=args.name,
        version=args.version,
        policy=args.policy,
        lib_dirs=args.lib_dir,
        add=args.add,
        remove=args.remove,
        strip=args.strip,
        torch=args.torch,
        max_size_mb=args.max_size_mb,
        exclude=args.exclude,
        waive=args.waive,
        progress=to_stderr,
    )
    if not result.path:
        return Printout(result, lines(describe(result.report), "nothing was written"))
    return Printout(
        result, lines(describe(result.report), _changes(result), f"wrote {result.path}")
    )


def _changes(result: api.RepairResult) -> str:
    if not result.changes:
        return "changed nothing but the wheel's own records and zip headers"
    rows = (text.one_line(f"{change.file}: {change.message}") for change in result.changes)
    return "\n  ".join(["changed:", *rows])
