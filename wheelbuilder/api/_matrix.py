"""`matrix`."""

from dataclasses import asdict, dataclass
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline.matrix import MatrixRow, rows


@dataclass(frozen=True)
class MatrixResult(CommandResult):
    """What there is to build."""

    rows: tuple[MatrixRow, ...]

    def _document(self) -> dict[str, Any]:
        # There is no `ok`: GitHub Actions would take it for a dimension.
        jobs = [
            {key: value for key, value in asdict(row).items() if value is not None}
            for row in self.rows
        ]
        return {"include": jobs}


def matrix(
    *, pins: Paths = (), gpu: bool = False, progress: Progress | None = None
) -> MatrixResult:
    """A row for each wheel of these pin sets, or of all; with `gpu`, for each target."""
    with running(progress):
        given = arguments.locations("--pins", pins)
        return MatrixResult(tuple(rows(given, for_each_target=gpu)))
