"""Read a TOML document's tables into checked values, gathering every problem before failing."""

import re
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput

T = TypeVar("T")
Check = Callable[[str], T]
"""Turns a string into a clean value, or raises Invalid."""

# What comes along when a value is pasted: no-break and zero-width spaces, and a BOM.
_BLANKS = " \t\n\u00a0\u200b\ufeff"
_MOST_PROBLEMS_SHOWN = 50

# tomllib's memory grows with the square of a key's parts, and by a kilobyte for each table.
MAX_KEY_PARTS = 16
MAX_MARKS = 100_000
_MARKS = "=,.[{"  # no key, table or value can do without one of these
_KEY_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_LONG_KEY = re.compile(
    rf"(?:^|[\[{{,])[ \t]*(?:{_KEY_PART}[ \t]*\.[ \t]*){{{MAX_KEY_PARTS}}}", re.MULTILINE
)
# TOML's integers have 64 bits. Python reads longer ones, which it may fail to print or convert.
_INTEGER_LIMIT = 2**63


class Invalid(ValueError):
    """A value is wrong. `problem` follows the value in a sentence, as in "is not a version"."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem}. {self.remedy}"


def matching(pattern: str, problem: str, remedy: str, *, lower: bool = False) -> Check[str]:
    """A check that the whole value matches a pattern."""

    def check(value: str) -> str:
        if lower:
            value = value.lower()
        if not re.fullmatch(pattern, value, re.ASCII):
            raise Invalid(problem, remedy)
        return value

    return check


def one_of(names: Iterable[str]) -> Check[str]:
    """A check that the value is among some names, whatever its case."""
    known = tuple(names)

    def check(value: str) -> str:
        if value.lower() not in known:
            raise Invalid("is not known", text.choices(value.lower(), known))
        return value.lower()

    return check


sha256 = matching("[0-9a-f]{64}", "is not a sha256", "Give all 64 hex digits.", lower=True)
words = matching(r"[^\x00-\x1f]+", "is empty or has control characters", "Give one line of text.")
file_name = matching(r"\w[\w.+~!=-]{0,200}", "is not a plain file name", "Leave out any folder.")


def _excerpt(value: object) -> str:
    try:
        shown = str(value)
    except (ValueError, RecursionError):  # thousands of digits, or of levels
        return "the value"
    # Cut first, a URL could lose the `@` by which its password is known.
    return text.redact(shown)[:80]


def _check_limits(content: str, origin: object) -> None:
    remedy = "Check that this is the file that you meant."
    if sum(map(content.count, _MARKS)) > MAX_MARKS:
        limit = f"{MAX_MARKS:,} of the marks {' '.join(_MARKS)}"
        raise BadInput(f"{origin} is past the limit of {limit}", remedy)
    long_key = _LONG_KEY.search(content)
    if long_key:
        line = content.count("\n", 0, long_key.start()) + 1
        cause = f"{origin}, line {line}: a key is past the limit of {MAX_KEY_PARTS} dotted parts"
        raise BadInput(cause, remedy)


@dataclass
class Table:
    """One table. A getter that meets a problem notes it and returns a placeholder.

    Read every key, then call `finish` on the top table: a key that nobody asked for is unknown.
    `path` is the table's dotted prefix, and all tables of a document share one `problems` list.
    """

    values: dict[str, Any]
    path: str = ""
    problems: list[str] = field(default_factory=list)
    _asked: set[str] = field(default_factory=set)
    _children: list["Table"] = field(default_factory=list)

    @classmethod
    def parse(cls, content: str, origin: object) -> "Table":
        """The document's top table. Raises BadInput for bad TOML, or TOML past a limit."""
        # Editors and web pages turn indentation into no-break spaces, which TOML forbids.
        content = content.replace("\u00a0", " ")
        _check_limits(content, origin)
        try:
            return cls(tomllib.loads(content))
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"{origin} is not valid TOML: {error}",
                'Fix that line. Text values need straight quotes: key = "value".',
            ) from error

    def complain(self, key: str, problem: str) -> None:
        """Note a problem with a key."""
        self.problems.append(f"{self.path}{key}: {problem}")

    def string(self, key: str, check: Check[str], default: str | None = None) -> str:
        """A string; required unless it has a default."""
        value = self._get(key, required=default is None)
        if value is None:
            return default or ""
        return self._checked(key, value, check)

    def strings(self, key: str, check: Check[str], *, required: bool = False) -> tuple[str, ...]:
        """A list of strings, without repeats."""
        values = self._typed(key, list, "a list in square brackets", required=required)
        if required and values == []:
            self.complain(key, "is empty. List at least one.")
        return tuple(dict.fromkeys(self._checked(key, value, check) for value in values or ()))

    def mapping(self, key: str, check_key: Check[str], check: Check[str]) -> dict[str, str]:
        """An optional table of strings, with free keys."""
        inner = self.table(key, required=False)
        return {
            inner._checked(name, name, check_key): inner.string(name, check)
            for name in inner.values
        }

    def flag(self, key: str, *, default: bool) -> bool:
        """An optional boolean."""
        value = self._typed(key, bool, "true or false", required=False)
        return default if value is None else value

    def number(self, key: str, *, required: bool = False, least: int = 1) -> int | None:
        """A whole number, by default a positive one."""
        value = self._typed(key, int, "a whole number", required=required)
        if value is not None and value < least:
            self.complain(key, f"{value} is too small. Give {least} or more.")
        return value

    def real(self, key: str, *, required: bool = False) -> float | None:
        """Any number, with or without a fraction."""
        kind = int if type(self.values.get(key)) is int else float
        number = self._typed(key, kind, "a number", required=required)
        return None if number is None else float(number)

    def table(self, key: str, *, required: bool = True) -> "Table":
        """A table inside this one; empty if absent."""
        values = self._typed(key, dict, f"a [{self.path}{key}] table", required=required)
        # An absent table is one problem, not one for each of its keys.
        return Table({}) if values is None else self._child(values, f"{key}.")

    def tables(self, key: str) -> list["Table"]:
        """An optional array of tables."""
        values = self._typed(key, list, f"[[{self.path}{key}]] tables", required=False) or []
        if not all(isinstance(value, dict) for value in values):
            self.complain(key, f"has the wrong type. Give [[{self.path}{key}]] tables.")
            return []
        return [self._child(value, f"{key}[{index}].") for index, value in enumerate(values)]

    def finish(self, origin: object, remedy: str) -> None:
        """Raise BadInput with every problem, unknown keys included."""
        self._refuse_unknown_keys()
        if self.problems:
            head = f"{origin} has {text.plural(len(self.problems), 'problem')}"
            shown = map(text.one_line, self.problems[:_MOST_PROBLEMS_SHOWN])
            raise BadInput("\n  ".join([head, *shown]), remedy)

    def _refuse_unknown_keys(self) -> None:
        for key in self.values:
            if key not in self._asked:
                self.complain(key, f"is not a known key. {text.choices(key, self._asked)}")
        for child in self._children:
            child._refuse_unknown_keys()

    def _child(self, values: dict[str, Any], prefix: str) -> "Table":
        self._children.append(Table(values, self.path + prefix, self.problems))
        return self._children[-1]

    def _get(self, key: str, *, required: bool) -> object:
        self._asked.add(key)
        if required and key not in self.values:
            self.complain(key, "is missing. Add it.")
        return self.values.get(key)

    def _typed(self, key: str, kind: type[T], wanted: str, *, required: bool) -> T | None:
        value = self._get(key, required=required)
        if type(value) is int and abs(value) >= _INTEGER_LIMIT:
            self.complain(key, f"is too large. Give {wanted}.")
            return None
        if type(value) is kind:  # isinstance would take `true` for a number
            return value
        if value is not None:
            self.complain(key, f"has the wrong type. Give {wanted}.")
        return None

    def _checked(self, key: str, value: object, check: Check[str]) -> str:
        if not isinstance(value, str):
            self.complain(key, f"{_excerpt(value)} is not text. Put it in quotes.")
            return ""
        try:
            return check(value.strip(_BLANKS))
        except Invalid as problem:
            self.complain(key, f"{_excerpt(value)!r} {problem}")
            return ""
