"""Look after a static index. ROOT is a folder or s3://BUCKET/PREFIX; `verify` takes a URL too.

A FILE is a version, PROJECT==VERSION, or a glob of file names.

examples:
  wheelbuilder index promote index --from test --to stable 3.5.1
  wheelbuilder index yank index --channel stable 3.5.1 --reason "misrounds bf16"
  wheelbuilder index prune index --channel nightly/rocm6.4 --keep 30 --yes
  wheelbuilder index verify https://wheels.example/whl
  wheelbuilder index adopt s3://wheels/whl --dry-run
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from wheelbuilder.base import console, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.common import Args, Outcome, Parser, lines, positive
from wheelbuilder.judge import Gate
from wheelbuilder.pipeline import promote
from wheelbuilder.publish import adopt, store, upkeep, verify
from wheelbuilder.publish.channel import Channel
from wheelbuilder.records import torch
from wheelbuilder.reports import findings
from wheelbuilder.reports.findings import Finding


def configure(parser: Parser) -> None:
    """Declare the command."""
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, run: Callable[[Args], Outcome]) -> Parser:
        made = parser.subcommand(actions, name, run)
        made.add_argument("root", metavar="ROOT")
        return made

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
        choices=("smoke", "gpu"),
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
    prune.add_argument(
        "--keep", metavar="N", type=positive, default=30, help="versions (default: 30)"
    )
    prune.add_list(
        "--torch", "WHEEL", "a torch whose Triton must stay, beyond those in the index", Path
    )
    prune.add_switch("--yes", "really delete")
    action("verify", _verify).add_list("--channel", "C", "default: every channel")
    take = action("adopt", _adopt)
    take.add_argument(
        "--channel", metavar="C", default="test", help="for files at the very top (default: test)"
    )
    for each in (promote, take):
        each.add_switch("--dry-run", "print the plan and change nothing")


def _promote(args: Args) -> Outcome:
    """Copy the same bytes from one channel to another; yanked files stay behind."""
    root = store.writable(args.root)
    source, target = Channel(root, args.source), Channel(root, args.target)
    require = [Gate(gate) for gate in args.require]
    done = promote.promote(source, target, args.files, require=require, dry_run=args.dry_run)
    if findings.exit_code(done.findings):
        closing = "nothing was promoted"
    else:
        closing = _listing("promoted" if done.applied else "would promote", done.files).text
    return _with_findings({"applied": done.applied, "files": done.files}, closing, done.findings)


def _yank(args: Args) -> Outcome:
    """Mark files so that installers take them only when pinned exactly."""
    channel = Channel(store.writable(args.root), args.channel)
    chosen = upkeep.select(channel, args.files)
    upkeep.yank(channel, chosen, None if args.undo else text.one_line(args.reason))
    return _listing("restored" if args.undo else "yanked", _names(chosen))


def _prune(args: Args) -> Outcome:
    """Delete old Triton nightlies that no torch requires."""
    channel = Channel(store.writable(args.root), args.channel)
    if not channel.projects():
        raise BadInput(f"{args.root} has no channel {channel.name}", "Check ROOT and --channel.")
    required = [line for path in args.torch for line in torch.read(path).tritons]
    doomed, spared = upkeep.prunable(channel, args.keep, required)
    if args.yes:
        upkeep.prune(channel, doomed)
    for entry in spared:
        console.say(f"keeping {entry.filename}: a torch requires it")
    return _listing("pruned" if args.yes else "would prune, given --yes:", _names(doomed))


def _verify(args: Args) -> Outcome:
    """Follow and hash every link."""
    verifier = verify.Verifier(store.readable(args.root))
    found: dict[tuple[str, str], Finding] = {}
    for name in args.channel or verifier.channels():
        with console.step(f"Verify {name or args.root}"):
            found |= {(finding.rule, finding.file): finding for finding in verifier.channel(name)}
    links = text.plural(len(verifier.digests), "link")
    closing = f"{links} followed: {findings.tally([*found.values()])}"
    return _with_findings({"links": len(verifier.digests)}, closing, [*found.values()])


def _adopt(args: Args) -> Outcome:
    """List the wheels that are already in a folder or bucket, leaving each where it is."""
    root = store.writable(args.root)
    found, problems = adopt.survey(root, args.channel)
    acting = not (args.dry_run or findings.exit_code(problems))
    if acting:
        with tempfile.TemporaryDirectory() as scratch:
            problems += adopt.adopt(root, found, Path(scratch))
    skipped = {finding.file for finding in problems}
    keys = [item.key for item in found if item.key not in skipped]
    return _with_findings(
        {"files": keys}, _listing("adopted" if acting else "would adopt", keys).text, problems
    )


def _names(chosen: upkeep.Selection) -> list[str]:
    return [entry.filename for entries in chosen.values() for entry in entries]


def _listing(verb: str, names: Sequence[str]) -> Outcome:
    shown = lines(*(f"{verb} {text.one_line(name)}" for name in names)) or "nothing to do"
    return Outcome({"ok": True, "applied": not verb.startswith("would"), "files": names}, shown)


def _with_findings(data: dict[str, object], closing: str, found: Sequence[Finding]) -> Outcome:
    findings.annotate(found, "index")
    code = findings.exit_code(found)
    document = {"ok": not code, **data, "findings": [finding.to_json() for finding in found]}
    return Outcome(document, lines(findings.render(found), closing), code)
