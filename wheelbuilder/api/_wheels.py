"""The result of checking several wheels, where one that cannot be read must not hide the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wheelbuilder.api._result import ReportsResult
from wheelbuilder.base import errors
from wheelbuilder.reports.report import Report


@dataclass(frozen=True)
class UnreadableWheel:
    """One of several wheels, which has no report. Alone, it would have raised BadInput."""

    path: Path
    cause: str
    remedy: str
    output: str = ""

    def to_json(self) -> dict[str, Any]:
        """What stands in its report's place."""
        error = {"cause": self.cause, "remedy": self.remedy, "output": self.output, "retry": False}
        return {"wheel": self.path.name, "ok": False, "error": error}


@dataclass(frozen=True)
class WheelsResult(ReportsResult):
    """`outcomes` has an item for each wheel that was given; `reports` has those that were read."""

    outcomes: tuple[Report | UnreadableWheel, ...]

    @classmethod
    def of(cls, outcomes: Sequence[Report | UnreadableWheel]) -> Self:
        """The result that these make up."""
        return cls(tuple(item for item in outcomes if isinstance(item, Report)), tuple(outcomes))

    @classmethod
    def of_each(cls, paths: Sequence[Path], check: Callable[[Path], Report]) -> Self:
        """Check every wheel. Raises BadInput only for a wheel that was given alone."""
        outcomes: list[Report | UnreadableWheel] = []
        for path in paths:
            try:
                outcomes.append(check(path))
            except errors.BadInput as error:
                if len(paths) == 1:
                    raise
                outcomes.append(UnreadableWheel(path, error.cause, error.remedy, error.output))
        return cls.of(outcomes)

    @property
    def unreadable(self) -> tuple[UnreadableWheel, ...]:
        """The wheels that have no report."""
        return tuple(item for item in self.outcomes if isinstance(item, UnreadableWheel))

    @property
    def exit_code(self) -> int:
        """2 if a wheel could not be read; else the worst of the reports' codes."""
        return errors.BAD_INPUT if self.unreadable else super().exit_code

    def _document(self) -> dict[str, Any]:
        if not self.unreadable:
            return super()._document()
        return {
            "ok": False,
            # Exit code 2 always comes with this key.
            "error": self.unreadable[0].to_json()["error"],
            "wheels": self.outcomes,
        }
