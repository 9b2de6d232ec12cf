"""`pins bump`: move a pin set forward, in the file or through a pull request."""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines


def configure(parser: Parser) -> None:
    """Declare the flags."""
    parser.add_argument(
        "--to", metavar="REF", help="a commit, tag or branch (default: by triton.follow)"
    )
    parser.add_argument("--branch", help="follow another branch")
    parser.add_argument("--rocm-version", metavar="V", help="move ROCm too")
    parser.add_switch("--force", "allow a step back, or onto a rewritten branch")
    parser.add_switch("--dry-run", "show the bump and change nothing")
    parser.add_switch(
        "--pr", "open, update or close the pull request; leave this checkout as it is"
    )
    parser.add_argument("--base", help="default: origin's own default")
    parser.add_argument(
        "--label", action="append", default=[], help="for a new pull request; repeatable"
    )
    parser.add_argument(
        "--reviewer", action="append", default=[], help="a login or ORG/TEAM; repeatable"
    )
    parser.add_argument("--author", metavar='"NAME <EMAIL>"', help="of the pull request's commit")
    parser.add_argument("--build-log", metavar="FILE", help="its end is shown if the build failed")
    hint = "build, audit, smoke or diff JSON to show in the pull request"
    parser.add_argument(
        "--report", metavar="FILE", nargs="+", action="extend", default=[], help=hint
    )


def run(args: Args) -> Printout:
    """Move a pin set along its branch, forward only."""
    result = api.pins_bump(
        pins=args.pins,
        to=args.to,
        branch=args.branch,
        rocm_version=args.rocm_version,
        force=args.force,
        dry_run=args.dry_run,
        pr=args.pr,
        base=args.base,
        labels=args.label,
        reviewers=args.reviewer,
        author=args.author,
        reports=args.report,
        build_log=args.build_log,
        progress=to_stderr,
    )
    return Printout(result, lines(_describe(result), _closing(result)))


def _describe(result: api.BumpResult) -> str:
    if not result.changed:
        return f"{result.old.name} is up to date at {result.old.triton.commit[:10]}"
    return lines(
        f"{result.title}: {text.plural(len(result.commits), 'commit')}",
        *(f"  {what}: {detail}" for what, detail in result.headlines),
        f"  torch must require {result.new.requirement}",
    )


def _closing(result: api.BumpResult) -> str:
    if result.dry_run:
        return "dry run: nothing was changed"
    if result.pr and result.pr.number is not None:
        return f"pull request {result.pr.action}: {result.pr.url}"
    return lines(*(f"wrote {path}" for path in result.written))
