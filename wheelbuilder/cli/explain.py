"""Find the first real error in a build or run log, its likely cause, and whether a retry can help.

examples:
  wheelbuilder explain build.log
  gh run view --log-failed | wheelbuilder explain -
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.cli.common import lines

_NOTHING_FOUND = (
    "No error was found in this log. If the run failed, its message is elsewhere:\n"
    "capture standard error too (2>&1), and look in `dmesg` for a process that was killed."
)


def describe(result: api.ExplainResult) -> str:
    parts = [_hit(result.first) if result.first else _NOTHING_FOUND]
    if result.later:
        parts += ["\nFurther down, and perhaps only a consequence:", _hit(result.later)]
    parts += [f"noise: {cause.cause} {cause.remedy}" for cause in result.noise]
    return lines(*parts)


def _hit(hit: api.Hit) -> str:
    where = f"line {hit.number}: {text.one_line(hit.line)}" if hit.number else ""
    if hit.file:
        where = lines(f"in {text.one_line(hit.file)}", where)
    if hit.cause is None:
        return lines(where, "cause:  not known; this is the first line that looks like an error")
    retry = "it can help" if hit.cause.retry else "it will not help"
    return lines(
        where, f"cause:  {hit.cause.cause}", f"remedy: {hit.cause.remedy}", f"retry:  {retry}"
    )
