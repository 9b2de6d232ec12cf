"""What differs for users between two wheels, and how that is shown."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from wheelbuilder.base import files, json_shape, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.reports import markdown

FORMAT = 1
_MINOR = ("occupancy", "vgprs", "agprs", "sgprs", "lds", "file")
_MOST_MINOR = 5
_COUNT = re.compile(r"\d{1,18}")
_HEAD = ("what", "where", "old", "new")
_SIDE: json_shape.Shape = {"wheel": str, "sha256": str}
_SHAPE: json_shape.Shape = {
    "old": _SIDE,
    "new": _SIDE,
    "changes": [{"kind": str, "where": str, "old": str, "new": str, "regression": bool}],
}


@dataclass(frozen=True)
class Change:
    """One difference. A `regression` fails the comparison."""

    kind: str
    where: str
    old: str
    new: str
    regression: bool = False

    @property
    def row(self) -> tuple[str, ...]:
        """Its cells in a table."""
        return (self.kind, self.where, self.old, self.new)


@dataclass(frozen=True)
class Diff:
    """`old` and `new` give each wheel's name and sha256."""

    old: dict[str, str]
    new: dict[str, str]
    changes: tuple[Change, ...]

    @property
    def regressions(self) -> list[Change]:
        """The changes that fail it."""
        return [change for change in self.changes if change.regression]

    def to_json(self) -> dict[str, Any]:
        """The stored form."""
        return {"format": FORMAT, "kind": "diff", "ok": not self.regressions, **asdict(self)}

    def to_text(self) -> str:
        """For a terminal, with the regressions last, where they are seen."""
        ordered = sorted(self._condensed(), key=lambda change: change.regression)
        rows = [("REGRESSION" if change.regression else "", *change.row) for change in ordered]
        grid = text.table([("", *_HEAD), *rows]) + "\n" if rows else ""
        return f"{self.old['wheel']}\n-> {self.new['wheel']}\n{grid}diff: {self._tally}"

    def to_markdown(self, most: int = 60) -> str:
        """For a pull request: the regressions in view, the rest folded."""
        others = [change for change in self._condensed() if not change.regression]
        names = f"{markdown.code(self.old['wheel'])} to {markdown.code(self.new['wheel'])}"
        parts = [f"**Diff: {self._tally}**, {names}", _table(self.regressions, most)]
        if others:
            parts += [
                "<details><summary>Other changes</summary>",
                _table(others, most),
                "</details>",
            ]
        return "\n\n".join(filter(None, parts))

    def _condensed(self) -> list[Change]:
        """A bump moves hundreds of files and register counts; the JSON has each one."""
        kept = [c for c in self.changes if c.regression or c.kind not in _MINOR]
        for kind in _MINOR:
            group = [change for change in self.changes if change.kind == kind]
            group.sort(key=_magnitude, reverse=True)
            kept += group[:_MOST_MINOR]
            if len(group) > _MOST_MINOR:
                kept.append(Change(kind, f"and {len(group) - _MOST_MINOR} more", "", ""))
        return kept

    @property
    def _tally(self) -> str:
        bad = len(self.regressions)
        others = text.plural(len(self.changes) - bad, "other change")
        return f"{text.plural(bad, 'regression')}, {others}"


def from_json(document: dict[str, Any], origin: object) -> Diff:
    """A stored diff."""
    files.check_format(document, FORMAT, origin)
    try:
        json_shape.check(document, _SHAPE)
    except json_shape.WrongShape as error:
        cause = f"{origin} is not a wheelbuilder diff: {error}"
        raise BadInput(cause, "Run `diff --json` again.") from error
    old, new = (
        {key: document[side][key] for key in ("wheel", "sha256")} for side in ("old", "new")
    )
    changes = tuple(
        Change(row["kind"], row["where"], row["old"], row["new"], row["regression"])
        for row in document["changes"]
    )
    return Diff(old, new, changes)


def _table(changes: list[Change], most: int) -> str:
    if not changes:
        return ""
    table = markdown.table(_HEAD, (change.row for change in changes[:most]))
    return f"{table}\n\nand {len(changes) - most} more" if len(changes) > most else table


def _magnitude(change: Change) -> int:
    numeric = _COUNT.fullmatch(change.old) and _COUNT.fullmatch(change.new)
    return abs(int(change.new) - int(change.old)) if numeric else 0
