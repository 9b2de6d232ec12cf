"""Markdown in which text from outside stays text."""

import re
from collections.abc import Iterable, Sequence

from wheelbuilder.base import text

_ZERO_WIDTH = "\u200b"


def code(value: str, most: int = 200) -> str:
    """A code span that mentions nobody and closes no issue.

    A span alone would do on the page, but a squash merge copies the raw text into a commit
    message, so mentions and references are also broken with a zero-width space.
    """
    shown = text.one_line(value if len(value) <= most else value[: most - 1] + "…")
    shown = re.sub(r"[@#<]|://|(?i:\bgh)(?=-\d)", lambda m: m[0] + _ZERO_WIDTH, shown)
    shown = re.sub("[\u2028\u2029]", " ", shown).replace("`", "'")
    return f"`{shown.strip() or ' '}`"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of code spans."""
    body = ([code(cell).replace("\\", "/").replace("|", "\\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
