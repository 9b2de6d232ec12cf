"""`pins bump`: move a pin set forward, in the file or through a pull request."""

from pathlib import Path

from wheelbuilder.base import files, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.bump import move, summary
from wheelbuilder.bump.move import Bump
from wheelbuilder.bump.pull import Proposal
from wheelbuilder.cli.common import Args, Outcome, Parser, checked, lines
from wheelbuilder.origins import upstream
from wheelbuilder.pins import read, values
from wheelbuilder.pins.edit import PinFile, save
from wheelbuilder.reports import changes, report


def configure(parser: Parser) -> None:
    """Declare the flags."""
    parser.add_argument("--to", metavar="REF", help="a commit, tag or branch (default: the tip)")
    parser.add_argument("--branch", type=checked(values.branch), help="follow another branch")
    parser.add_argument(
        "--rocm-version", metavar="V", type=checked(values.rocm_version), help="move ROCm too"
    )
    parser.add_switch("--force", "allow a step back, or onto a rewritten branch")
    parser.add_switch("--dry-run", "show the bump and change nothing")
    parser.add_switch(
        "--pr", "open, update or close the pull request; leave this checkout as it is"
    )
    parser.add_argument("--base", type=checked(values.branch), help="default: origin's own default")
    hint = "audit, smoke or diff JSON to show in the pull request"
    parser.add_argument(
        "--report", metavar="FILE", type=Path, nargs="+", action="extend", default=[], help=hint
    )


def run(args: Args) -> Outcome:
    """Move a pin set to its branch's tip, forward only."""
    documents = {path: files.read_json(path) for path in args.report}
    diffs = [changes.from_json(d, path) for path, d in documents.items() if d.get("kind") == "diff"]
    reports = [
        report.from_json(d, path) for path, d in documents.items() if d.get("kind") != "diff"
    ]
    path, store = read.locate(args.pins), Cache.default()
    proposal = Proposal.of(path, args.base) if args.pr else None
    file = proposal.file if proposal else PinFile.at(path)
    request = move.BumpRequest(args.to, args.branch, args.rocm_version, args.force)
    with upstream.opened(file.pins.triton.repository, store) as history:
        bump = move.plan(file, request, history, store)
    title, body = summary.title(bump), summary.body(bump, reports, diffs)
    data = {**_document(bump), "dry_run": args.dry_run, "title": title, "body": body, "pr": None}
    closing = "dry run: nothing was changed"
    if proposal and not args.dry_run:
        action, pull = proposal.propose(bump.files, title, body)
        data["pr"] = {
            "action": action,
            "number": pull and pull["number"],
            "url": pull and pull.get("html_url"),
        }
        closing = f"pull request {action}: {pull.get('html_url')}" if pull else ""
    elif not args.dry_run:
        closing = lines(*(f"wrote {written}" for written in save(bump.files)))
    return Outcome(data, lines(_describe(bump), closing))


def _document(bump: Bump) -> dict[str, object]:
    sides = {
        side: {
            "commit": pins.triton.commit,
            "version": pins.triton.version,
            "rocm": pins.rocm.version,
            "route": pins.route,
        }
        for side, pins in (("old", bump.old), ("new", bump.new))
    }
    return {
        "ok": True,
        "changed": bool(bump.files),
        **sides,
        "commits": len(bump.commits),
        "requirement": bump.new.requirement,
    }


def _describe(bump: Bump) -> str:
    if not bump.files:
        return f"{bump.old.name} is up to date at {bump.old.triton.commit[:10]}"
    return lines(
        f"{summary.title(bump)}: {text.plural(len(bump.commits), 'commit')}",
        *(f"  {what}: {detail}" for what, detail in summary.headlines(bump)),
        f"  torch must require {bump.new.requirement}",
    )
