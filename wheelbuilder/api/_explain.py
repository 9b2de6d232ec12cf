"""`explain`."""

from pathlib import Path
from typing import Any

from wheelbuilder import options as declare
from wheelbuilder.api._result import CommandResult, command
from wheelbuilder.base import text
from wheelbuilder.diagnose.explain import Cause, Hit, explain_file
from wheelbuilder.options import Location, Options, argument


class ExplainOptions(Options):
    log: Location = argument(
        "LOG",
        "a plain, gzip, xz or zip file, or - for standard input",
        declare.location,
        kw_only=False,
    )


class ExplainResult(CommandResult):
    """The first error, if any. `later` is a known failure that may follow from an unknown one."""

    first: Hit | None
    later: Hit | None
    noise: tuple[Cause, ...]
    """Messages that look like errors, are harmless, and were passed over."""

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            **_keys_of(self.first),
            "later": _keys_of(self.later) if self.later else None,
            "noise": sorted(cause.id for cause in self.noise),
        }


@command(ExplainOptions)
def explain(options: ExplainOptions) -> ExplainResult:
    """Find the first real error in a log (plain, gzip, xz or zip), and its likely cause."""
    found = explain_file(Path("/dev/stdin" if options.log == "-" else options.log))
    return ExplainResult(found.first, found.later, tuple(found.noise.values()))


def _keys_of(hit: Hit | None) -> dict[str, object]:
    """Every key is always there, and null where nothing is known."""
    cause = hit.cause if hit else None
    return {
        "known": cause is not None,
        "file": hit.file if hit else None,
        "line": hit.number if hit else None,
        "text": text.redact(hit.line) if hit else None,
        "rule": cause.id if cause else None,
        "cause": cause.cause if cause else None,
        "remedy": cause.remedy if cause else None,
        "retry": cause.retry if cause else None,
    }
