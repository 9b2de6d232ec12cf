"""Look after a static index. ROOT is a folder or s3://BUCKET/PREFIX; to read it, a URL too.

A FILE is a version, PROJECT==VERSION, or a glob of file names.

examples:
  wheelbuilder index list index --channel nightly/rocm6.4
  wheelbuilder index promote index --from test --to stable 3.5.1
  wheelbuilder index yank index --channel stable 3.5.1 --reason "misrounds bf16"
  wheelbuilder index prune index --channel nightly/rocm6.4 --keep 30 --yes
  wheelbuilder index verify https://wheels.example/whl
  wheelbuilder index adopt s3://wheels/whl --dry-run
"""

from collections.abc import Callable, Sequence

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines
from wheelbuilder.reports import findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Args], Printout]) -> Parser:
        made = parser.subcommand(actions, name, run)
        made.add_argument("root", metavar="ROOT")
        return made

    action("list", _list).add_list("--channel", "C", "default: every channel")
    promote = action("promote", _promote)
    promote.add_argument(
        "--from", dest="source", metavar="C", required=True, help="the channel to copy from"
    )
    promote.add_argument(
        "--to", dest="target", metavar="C", required=True, help="the channel to copy to"
    )
    promote.add_argument("files", metavar="FILE", nargs="+", help="'*' for every file")
    promote.add_argument(
        "--require",
        choices=list(map(str, api.Gate)),
        action="append",
        default=[],
        help="refuse a wheel that had this gate waived; repeatable",
    )
    yank = action("yank", _yank)
    yank.add_argument("--channel", metavar="C", required=True)
    yank.add_argument("files", metavar="FILE", nargs="+")
    yank.add_argument("--reason", default="", help="shown to those who install it anyway")
    yank.add_switch("--undo", "take the mark off")
    prune = action("prune", _prune)
    prune.add_argument("--channel", metavar="C", required=True)
    prune.add_argument("--keep", metavar="N", type=int, default=30, help="versions (default: 30)")
    prune.add_list("--torch", "WHEEL", "a torch whose Triton must stay, beyond those in the index")
    prune.add_switch("--yes", "really delete")
    action("verify", _verify).add_list("--channel", "C", "default: every channel")
    adopt = action("adopt", _adopt)
    adopt.add_argument(
        "--channel", metavar="C", default="test", help="for files at the very top (default: test)"
    )
    for each in (promote, adopt):
        each.add_switch("--dry-run", "print the plan and change nothing")


def _list(args: Args) -> Printout:
    """List the files, with their yanks and waivers."""
    result = api.index_list(args.root, channels=args.channel, progress=to_stderr)
    rows = [("channel", "file", "uploaded", "size", "notes")]
    for file in result.files:
        entry = file.entry
        notes = [f"{gate} waived" for gate in entry.waived]
        if entry.yanked is not None:
            notes.insert(0, f"yanked ({entry.yanked})" if entry.yanked else "yanked")
        uploaded = entry.uploaded[:16].replace("T", " ")
        rows.append(
            (file.channel, entry.filename, uploaded, text.size(entry.size), ", ".join(notes))
        )
    return Printout(result, lines(text.table(rows), _shown(result.findings)))


def _promote(args: Args) -> Printout:
    """Copy the same bytes from one channel to another; yanked files stay behind."""
    result = api.index_promote(
        args.root,
        args.files,
        source=args.source,
        target=args.target,
        require=args.require,
        dry_run=args.dry_run,
        progress=to_stderr,
    )
    if result.ok:
        closing = _listing("promoted" if result.applied else "would promote", result.files)
    else:
        closing = "nothing was promoted"
    return Printout(result, lines(_shown(result.findings), closing))


def _yank(args: Args) -> Printout:
    """Mark files so that installers take them only when pinned exactly."""
    result = api.index_yank(
        args.root,
        args.files,
        channel=args.channel,
        reason=args.reason,
        undo=args.undo,
        progress=to_stderr,
    )
    return Printout(result, _listing("restored" if args.undo else "yanked", result.files))


def _prune(args: Args) -> Printout:
    """Delete old Triton nightlies that no torch requires."""
    result = api.index_prune(
        args.root,
        channel=args.channel,
        keep=args.keep,
        torch=args.torch,
        yes=args.yes,
        progress=to_stderr,
    )
    verb = "pruned" if result.applied else "would prune, given --yes:"
    return Printout(result, _listing(verb, result.files))


def _verify(args: Args) -> Printout:
    """Check the records and pages, and follow and hash every link."""
    result = api.index_verify(args.root, channels=args.channel, progress=to_stderr)
    closing = f"{text.plural(result.links, 'link')} followed: {findings.tally(result.findings)}"
    return Printout(result, lines(_shown(result.findings), closing))


def _adopt(args: Args) -> Printout:
    """List the wheels that are already there, and rebuild damaged records and pages."""
    result = api.index_adopt(
        args.root, channel=args.channel, dry_run=args.dry_run, progress=to_stderr
    )
    adopted, rebuilt = (
        ("adopted", "rebuilt") if result.applied else ("would adopt", "would rebuild")
    )
    done = [
        *(f"{rebuilt} {key}" for key in result.rebuilt),
        *(f"{adopted} {key}" for key in result.files),
    ]
    idle = "every page is up to date" if result.applied else "nothing to adopt"
    closing = lines(*map(text.one_line, done)) or idle
    return Printout(result, lines(_shown(result.findings), closing))


def _listing(verb: str, names: Sequence[str]) -> str:
    return lines(*(f"{verb} {text.one_line(name)}" for name in names)) or "nothing to do"


def _shown(found: Sequence[api.Finding]) -> str:
    """Findings for people, annotated in Actions as well."""
    findings.annotate(found, "index")
    return findings.render(found)
