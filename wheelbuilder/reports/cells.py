"""One kernel on one target: a square of the smoke grid."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from wheelbuilder.base import text

STATUSES = ("unsupported", "emulated", "native", "passed", "failed")
"""In the order in which they override each other when reports merge."""
KNOWN_GAP = "known gap: "
"""How the note of a cell starts that an expectation let pass."""


@dataclass(frozen=True)
class Cell:
    """`observed` is what the compiler did; `status` is that, or `failed` if it was not enough.

    `matrix` and `conversions` count instructions by name. `metrics` holds registers, spills,
    LDS and occupancy for a compiled cell, and times for a launched one.
    """

    kernel: str
    target: str
    status: str
    backend: str = "hip"
    observed: str = ""
    expected: str = ""
    note: str = ""
    device: str = ""
    matrix: Mapping[str, int] = field(default_factory=dict)
    conversions: Mapping[str, int] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.status not in STATUSES:
            raise ValueError(f"unknown status {self.status!r}")
        if not all(isinstance(value, int | float) for value in dict(self.metrics).values()):
            raise ValueError("a metric is not a number")

    @property
    def column(self) -> str:
        """The grid's heading for it, which marks anything that is not an AMD result."""
        label = self.target if self.backend == "hip" else f"{self.backend.upper()} {self.target}"
        return f"{label} ({self.device})" if self.device else label

    @property
    def place(self) -> str:
        """What findings call this cell."""
        return f"{self.kernel} on {self.column}"

    @property
    def is_known_gap(self) -> bool:
        """Whether it passed only because an expectation allows for it."""
        return self.note.startswith(KNOWN_GAP)

    def to_json(self) -> dict[str, Any]:
        """The cell as JSON values."""
        return asdict(self)


def merge_cells(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    """One cell for each kernel and column: a failure beats a pass."""
    best: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        known = best.setdefault((cell.kernel, cell.column), cell)
        if STATUSES.index(cell.status) > STATUSES.index(known.status):
            best[cell.kernel, cell.column] = cell
    return tuple(best.values())


def grid(cells: Sequence[Cell]) -> tuple[list[str], dict[str, list[Cell | None]]]:
    """The column headings, and each kernel's row."""
    columns = list(dict.fromkeys(cell.column for cell in cells))
    by_place = {(cell.kernel, cell.column): cell for cell in cells}
    rows = {cell.kernel: [by_place.get((cell.kernel, c)) for c in columns] for cell in cells}
    return columns, rows


def render(cells: Sequence[Cell]) -> str:
    """The grid as text."""
    columns, rows = grid(cells)
    body = [[name, *(cell.status if cell else "-" for cell in row)] for name, row in rows.items()]
    return text.table([["kernel", *columns], *body]) if cells else ""
