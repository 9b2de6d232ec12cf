"""`verify`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath
from wheelbuilder.api._build import builder_for
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base import errors
from wheelbuilder.base.console import Progress
from wheelbuilder.pipeline import verify as verifying
from wheelbuilder.pipeline.inputs import BuildRequest
from wheelbuilder.records import alias
from wheelbuilder.records.comparison import DifferentField, DifferentMember


@dataclass(frozen=True)
class VerifyResult(CommandResult):
    """A wheel beside the one that a pin file gives. `cause` is None if they are the same."""

    wheel: str
    sha256: str
    pins: Path
    rebuilt: str
    rebuilt_sha256: str
    members: tuple[DifferentMember, ...]
    fields: tuple[DifferentField, ...]
    cause: str | None

    @property
    def exit_code(self) -> int:
        """1 unless the pins give exactly this wheel."""
        return errors.PASSED if self.cause is None else errors.FAILED

    def _document(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self), "pins": str(self.pins)}


def verify(
    wheel: StrPath,
    *,
    pins: StrPath = pin_sets.DEFAULT,
    from_source: bool = False,
    llvm: StrPath | None = None,
    engine: str = "auto",
    bundle: str | None = None,
    jobs: int | None = None,
    rocm: StrPath | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Build the pin set's wheel afresh, and compare `wheel` with it."""
    with running(progress):
        (path,) = alias.leave_out([arguments.path("WHEEL", wheel)])
        request = BuildRequest(
            from_source=from_source, rocm=arguments.optional_path("--rocm", rocm)
        )
        loaded = pin_sets.load(arguments.location("--pins", pins))
        builder = builder_for(loaded, request, llvm, engine, bundle, jobs)
        compared = verifying.against_rebuild(path, builder)
        return VerifyResult(
            wheel=compared.given.name,
            sha256=compared.given.sha256,
            pins=loaded.path,
            rebuilt=compared.rebuilt.name,
            rebuilt_sha256=compared.rebuilt.sha256,
            members=compared.members,
            fields=compared.fields,
            cause=compared.likely_cause,
        )
