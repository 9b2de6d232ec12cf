"""Find the first real error in a build or run log, its likely cause, and whether a retry can help.

examples:
  wheelbuilder explain build.log
  gh run view --log-failed | wheelbuilder explain -
"""

from pathlib import Path

from wheelbuilder.base import text
from wheelbuilder.cli.common import Args, Outcome, Parser, lines
from wheelbuilder.diagnose.explain import Hit, explain_file


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument(
        "log", metavar="LOG", help="a plain or gzipped file, or - for standard input"
    )
    parser.runs(run)


def run(args: Args) -> Outcome:
    """Explain one log."""
    found = explain_file(Path("/dev/stdin" if args.log == "-" else args.log))
    data = {
        "ok": True,
        **_document(found.first),
        "later": _document(found.later) if found.later else None,
        "noise": sorted(found.noise),
    }
    return Outcome(
        data,
        lines(
            _describe(found.first) if found.first else "No error was found in this log.",
            "\nFurther down, and perhaps only a consequence:\n" + _describe(found.later)
            if found.later
            else "",
            *(f"noise: {cause.cause} {cause.remedy}" for cause in found.noise.values()),
        ),
    )


def _document(hit: Hit | None) -> dict[str, object]:
    cause = hit.cause if hit else None
    return {
        "known": cause is not None,
        "line": hit and hit.number,
        "text": hit and text.redact(hit.line),
        "rule": cause and cause.id,
        "cause": cause and cause.cause,
        "remedy": cause and cause.remedy,
        "retry": cause and cause.retry,
    }


def _describe(hit: Hit) -> str:
    where = f"line {hit.number}: {text.one_line(hit.line)}" if hit.number else ""
    if hit.cause is None:
        return lines(where, "cause:  not known; this is the first line that looks like an error")
    retry = "it can help" if hit.cause.retry else "it will not help"
    return lines(
        where, f"cause:  {hit.cause.cause}", f"remedy: {hit.cause.remedy}", f"retry:  {retry}"
    )
