"""Write a repaired copy of a wheel. It gets its name only if it passes the audit.

Search paths are always cleaned and completed, a needless executable stack is cleared, and
RECORD is rebuilt. Libraries are bundled from --lib-dir only, never from this machine.

examples:
  wheelbuilder repair triton-3.5.1-*.whl --out fixed --name pytorch-triton-rocm
  wheelbuilder repair a.whl --out fixed --lib-dir /opt/rocm/lib --add libhsa-runtime64.so --strip
"""

from wheelbuilder import api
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
    closing = f"wrote {result.path}" if result.path else "nothing was written"
    return Printout(result, lines(describe(result.report), closing))
