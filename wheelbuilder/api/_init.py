"""`init`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline.init import FileAction, run


@dataclass(frozen=True)
class InitResult(CommandResult):
    """Where the workflows install wheelbuilder from, and what was done with each file."""

    folder: Path
    source: str
    files: Mapping[str, FileAction]

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "folder": str(self.folder),
            "source": self.source,
            "files": dict(self.files),
        }


def init(
    folder: StrPath = ".",
    *,
    pins: str | None = None,
    source: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> InitResult:
    """Write a pin file and workflows into a repository. `pins` is the shipped set to start from."""
    with running(progress):
        path = arguments.path("DIR", folder)
        chosen, actions = run(
            path,
            arguments.optional_text("--pins", pins),
            arguments.optional_text("--source", source),
            force=force,
        )
        return InitResult(path, chosen, MappingProxyType(actions))
