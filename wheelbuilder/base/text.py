"""Turn values, and text from outside, into text that is safe to show."""

import difflib
import re
from collections.abc import Iterable, Sequence

# C0 and C1 controls but tab and newline, bidirectional overrides, and undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_USERINFO = re.compile(r"(?<=://)[^/\s]{1,4096}@")
_SECRET_QUERY = re.compile(r"(?i)([?&][\w-]{0,32}(?:token|signature|sig|key|credential)=)[^&\s]+")


def redact(text: str) -> str:
    """Hide credentials that ride in URLs."""
    return _SECRET_QUERY.sub(r"\1***", _USERINFO.sub("***@", text))


def without_credentials(url: str) -> str:
    """The URL without its user and password, for storing."""
    return _USERINFO.sub("", url) if url.startswith("http") else url  # ssh needs its user


def printable(text: str) -> str:
    """Spell out whatever could steer a terminal, and hide credentials. Newlines stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], redact(text))


def one_line(text: str) -> str:
    """Like `printable`, for a value that must not start a line of its own."""
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def size(count: float) -> str:
    """A byte count in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def plural(count: int, noun: str) -> str:
    """`1 file`, `2 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Iterable[str], most: int = 3) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def choices(given: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Use one of: {', '.join(names)}."


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows as aligned columns, one line each."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(lines)
