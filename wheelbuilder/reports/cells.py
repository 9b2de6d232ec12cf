"""One kernel on one target: a square of the smoke grid."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from wheelbuilder.base import text

KNOWN_GAP = "known gap: "
"""How the note of a cell starts that an expectation let pass."""


class Status(StrEnum):
    """How a cell came out. A compiled one is `native` or `emulated`; a launched one, `passed`."""

    UNSUPPORTED = "unsupported"
    EMULATED = "emulated"
    NATIVE = "native"
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True)
class Cell:
    """`observed` is what the compiler did; `status` is that, or `failed` if it was not enough.

    `matrix` and `conversions` count instructions by name. `metrics` holds registers, spills,
    LDS and occupancy for a compiled cell, and times for a launched one.
    """

    kernel: str
    target: str
    status: Status
    backend: str = "hip"
    observed: str = ""
    expected: str = ""
    note: str = ""
    device: str = ""
    matrix: Mapping[str, int] = field(default_factory=dict)
    conversions: Mapping[str, int] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Cell":
        """A stored cell. Raises KeyError, TypeError or ValueError."""
        return cls(**{**fields, "status": Status(fields["status"])})

    @property
    def is_amd(self) -> bool:
        """Whether it is for an AMD target. A run on CUDA proves the harness, never a wheel."""
        return self.backend == "hip"

    @property
    def gpu_name(self) -> str:
        """The model of the GPU that ran it, without its number; empty for a compiled cell."""
        return self.device.rpartition(" #")[0]

    @property
    def column(self) -> str:
        """The grid's heading for it, which marks anything that is not an AMD result."""
        label = self.target if self.is_amd else f"{self.backend.upper()} {self.target}"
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
