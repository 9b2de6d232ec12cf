"""What each kernel must at least be on each target, and upstream's known gaps, read from data."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from wheelbuilder.base import files, tables
from wheelbuilder.base.tables import Invalid, Table
from wheelbuilder.smoke.worker.catalogue import KERNELS

FORMAT = 1
SHIPPED = Path(__file__).with_name("expectations.toml")
RANKS = ("broken", "unsupported", "emulated", "native")


@dataclass(frozen=True)
class Allowance:
    """What a GPU's output may get wrong: any element by `tolerance`, and some in a known way."""

    tolerance: float = 0
    wrong: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Expectation:
    """One row. `gap` says why it falls short of the hardware; `broken` lets the compiler fail.

    A row speaks of the compiled code (`status`), of the values on a GPU (`allowance`), or of both.
    """

    kernels: tuple[str, ...]
    targets: tuple[str, ...]
    triton: str
    status: str
    gap: str
    allowance: Allowance | None = None

    def covers(self, kernel: str, target: str, triton: str) -> bool:
        """Whether this row speaks of that cell."""
        return (
            any(fnmatchcase(kernel, glob) for glob in self.kernels)
            and any(fnmatchcase(target, glob) for glob in self.targets or "*")
            and SpecifierSet(self.triton).contains(Version(triton).base_version)
        )


@dataclass(frozen=True)
class Expectations:
    """Rows, of which the last that covers a cell holds."""

    rows: tuple[Expectation, ...]

    def of(self, kernel: str, target: str, triton: str) -> Expectation:
        """The row for a cell's status; the shipped table's first row covers every one."""
        return next(row for row in self._covering(kernel, target, triton) if row.status)

    def of_values(self, kernel: str, target: str, triton: str) -> Expectation | None:
        """The row that has an allowance for a cell's values on a GPU, if any has."""
        return next((row for row in self._covering(kernel, target, triton) if row.allowance), None)

    def _covering(self, kernel: str, target: str, triton: str) -> list[Expectation]:
        return [row for row in reversed(self.rows) if row.covers(kernel, target, triton)]


def load(extra: Path | None = None) -> Expectations:
    """The shipped table, followed by the user's rows."""
    return Expectations(tuple(row for path in (SHIPPED, extra) if path for row in _rows(path)))


def _rows(path: Path) -> list[Expectation]:
    top = Table.parse(files.read_text(path), path)
    files.check_format(top.values, FORMAT, path)
    top.number("format")
    rows = [_row(table) for table in top.tables("expect")]
    top.finish(path, "Fix those keys; docs/kernels.md describes each.")
    return rows


def _row(table: Table) -> Expectation:
    allowance = _allowance(table)
    # A row about values needs no status, but must say why a wrong value may pass.
    return Expectation(
        kernels=table.strings("kernels", _kernel_glob, required=True),
        targets=table.strings("targets", tables.words),
        triton=table.string("triton", _specifier, ""),
        status=table.string("status", tables.one_of(RANKS), "" if allowance else None),
        gap=table.string("gap", tables.words, None if allowance else ""),
        allowance=allowance,
    )


def _allowance(table: Table) -> Allowance | None:
    tolerance = table.real("tolerance")
    if tolerance is not None and not 0 <= tolerance < math.inf:
        table.complain("tolerance", f"{tolerance} is no size of an error. Give 0 or more.")
    wrong = tuple(
        (
            entry.number("element", required=True, least=0) or 0,
            entry.real("value", required=True) or 0.0,
        )
        for entry in table.tables("wrong")
    )
    if tolerance is None and "wrong" not in table.values:
        return None
    return Allowance(tolerance or 0, wrong)


def _kernel_glob(value: str) -> str:
    if not any(fnmatchcase(name, value) for name in KERNELS):
        raise Invalid(f"matches no kernel. Use one of: {', '.join(KERNELS)}.")
    return value


def _specifier(value: str) -> str:
    try:
        return str(SpecifierSet(value))
    except InvalidSpecifier as error:
        raise Invalid('is not a version range. Write it as in ">=3.5,<3.9".') from error
