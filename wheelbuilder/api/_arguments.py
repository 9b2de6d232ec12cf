"""Turn a caller's arguments into clean values, or raise BadInput.

An error names an argument by its flag, so that it reads true from Python and from a shell.
"""

import math
import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Check, Invalid
from wheelbuilder.reports.findings import Waiver

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]
Texts = str | Iterable[str]
Waivers = str | Waiver | Iterable[str | Waiver]


def text(flag: str, value: object, check: Check[str] | None = None) -> str:
    """A string. `check` holds it to the same rules as a pin file's value."""
    if not isinstance(value, str) or "\0" in value:
        raise _bad(flag, value, "is not text", "Give a string with no NUL in it.")
    if check is None:
        return value
    try:
        return check(value.strip())
    except Invalid as invalid:
        raise _bad(flag, value, invalid.problem, invalid.remedy) from invalid


def optional_text(flag: str, value: object, check: Check[str] | None = None) -> str | None:
    """A string, or None."""
    return None if value is None else text(flag, value, check)


def texts(
    flag: str, given: Texts, check: Check[str] | None = None, *, required: bool = False
) -> list[str]:
    """One string or several."""
    return [text(flag, value, check) for value in several(flag, given, required=required)]


def location(flag: str, value: object) -> str:
    """A path, a URL or a name, as it was written: `Path` would fold a URL's two slashes."""
    written = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(written, str) or "\0" in written:
        raise _bad(flag, value, "is not a path", "Give a str or a Path, with no NUL in it.")
    return written


def locations(flag: str, given: Paths) -> list[str]:
    """One location or several."""
    return [location(flag, value) for value in several(flag, given)]


def path(flag: str, value: object) -> Path:
    """A path."""
    return Path(location(flag, value))


def optional_path(flag: str, value: object) -> Path | None:
    """A path, or None."""
    return None if value is None else path(flag, value)


def paths(flag: str, given: Paths, *, required: bool = False) -> list[Path]:
    """One path or several."""
    return [path(flag, value) for value in several(flag, given, required=required)]


def count(flag: str, value: object, least: int = 1) -> int:
    """A whole number."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise _bad(flag, value, f"is not a whole number of {least} or more", "Give one that is.")
    return value


def optional_size(flag: str, value: object) -> float | None:
    """A number of megabytes, or None."""
    if value is None:
        return None
    # No size is greater than NaN, so as a budget it would pass every wheel.
    if not isinstance(value, int | float) or math.isnan(value) or value < 0:
        raise _bad(flag, value, "is not a size", "Give a number of megabytes.")
    return value


def command_line(flag: str, given: Texts) -> tuple[str, ...]:
    """A command's words. A lone string is split as a shell would split it."""
    if not isinstance(given, str):
        return tuple(texts(flag, given))
    try:
        return tuple(shlex.split(text(flag, given)))
    except ValueError as error:
        raise _bad(flag, given, f"is not a command line: {error}", "Check its quotes.") from error


def variables(flag: str, given: Texts) -> dict[str, str]:
    """The values of the environment variables with these names."""
    values = {}
    for name in texts(flag, given):
        if name not in os.environ:
            # What follows a `=` may be the very secret, so it is not quoted.
            cause = f"argument {flag}: no variable {name.partition('=')[0]!r} is set"
            raise BadInput(cause, f"Set it, and give {flag} its name alone.")
        values[name] = os.environ[name]
    return values


def refuse_unused(when: str, remedy: str, flags: Mapping[str, object]) -> None:
    """Raise BadInput if any of these flags has a true value, as it would do nothing `when`."""
    given = [flag for flag, value in flags.items() if value]
    if given:
        raise BadInput(f"{', '.join(given)} would be ignored {when}", remedy)


def waivers(flag: str, given: Waivers) -> list[Waiver]:
    """Waivers, each as a value or written RULE[:GLOB]=REASON."""
    return [_waiver(flag, value) for value in several(flag, given)]


def several(flag: str, given: object, *, required: bool = False) -> list[Any]:
    """The items of a list. A lone value, such as a string, is a list of one."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given]
    items = list(given)
    if required and not items:
        raise BadInput(f"argument {flag}: none was given", "Give at least one.")
    return items


def _waiver(flag: str, value: object) -> Waiver:
    if isinstance(value, Waiver):
        waiver = value
    else:
        scope, _, reason = text(flag, value).partition("=")
        rule, _, glob = scope.partition(":")
        waiver = Waiver(rule.strip(), reason.strip(), glob or "*")
    if not waiver.reason.strip():
        raise BadInput(f"argument {flag}: a waiver needs a reason", f"Write '{waiver.rule}=WHY'.")
    return waiver


def _bad(flag: str, value: object, problem: str, remedy: str) -> BadInput:
    return BadInput(f"argument {flag}: {value!r} {problem}", remedy)
