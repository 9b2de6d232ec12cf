"""`pins show`, `check`, `lock`, `import` and `export`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath
from wheelbuilder.api._result import CommandResult, FindingsResult, running
from wheelbuilder.base.console import Progress
from wheelbuilder.bump.check import CheckOutcome
from wheelbuilder.pins import Pins, read
from wheelbuilder.pins.edit import PinFile
from wheelbuilder.pipeline import pins as upkeep


@dataclass(frozen=True)
class PinsShowResult(CommandResult):
    """A pin set."""

    pins: Pins

    def _document(self) -> dict[str, Any]:
        pins = self.pins
        return {
            "ok": self.ok,
            "name": pins.name,
            "path": str(pins.path),
            "version": pins.version,
            "requirement": pins.requirement,
            "route": pins.route,
            "wheel": {
                **asdict(pins.wheel),
                "targets": [target.name for target in pins.wheel.targets],
            },
            "triton": {
                **asdict(pins.triton),
                "patches": [str(patch) for patch in pins.triton.patches],
            },
            "rocm": {
                "version": pins.rocm.version,
                "bundle": pins.rocm.bundle,
                "torch": pins.rocm.public_torch,
            },
            "image": pins.image,
        }


@dataclass(frozen=True)
class PinsCheckResult(FindingsResult):
    """Each check's outcome, and by how many commits the pin lags its branch, if that is known."""

    pins: Pins
    checks: Mapping[str, CheckOutcome]
    behind: int | None

    def _document(self) -> dict[str, Any]:
        return self._with_findings(checks=self.checks, behind=self.behind)


@dataclass(frozen=True)
class PinsWriteResult(CommandResult):
    """The files that were written. One that was already right is not among them."""

    files: tuple[Path, ...]

    def _document(self) -> dict[str, Any]:
        written = [str(path) for path in self.files]
        return {"ok": self.ok, "changed": bool(written), "files": written}


def pins_show(
    *, pins: StrPath = pin_sets.DEFAULT, progress: Progress | None = None
) -> PinsShowResult:
    """Read a pin set."""
    with running(progress):
        return PinsShowResult(pin_sets.load(arguments.location("--pins", pins)).redacted())


def pins_check(
    *, pins: StrPath = pin_sets.DEFAULT, offline: bool = False, progress: Progress | None = None
) -> PinsCheckResult:
    """Check a pin set against its repository and its locks."""
    with running(progress):
        loaded = pin_sets.load(arguments.location("--pins", pins))
        done = upkeep.check(loaded, offline=offline)
        return PinsCheckResult(tuple(done.findings), loaded.redacted(), done.outcomes, done.behind)


def pins_lock(
    *,
    pins: StrPath = pin_sets.DEFAULT,
    upgrade: bool = False,
    toolchain_only: bool = False,
    from_source: bool = False,
    progress: Progress | None = None,
) -> PinsWriteResult:
    """Lock whatever a pin set needs and lacks: toolchain, prebuilt wheels, LLVM archives."""
    with running(progress):
        if toolchain_only:
            remedy = "Leave out one or the other."
            arguments.refuse_unused("with --toolchain-only", remedy, {"--from-source": from_source})
        file = PinFile.at(read.locate(arguments.location("--pins", pins)))
        written = upkeep.lock(
            file, upgrade=upgrade, toolchain_only=toolchain_only, from_source=from_source
        )
        return PinsWriteResult(tuple(written))


def pins_import(
    root: StrPath = ".", *, pins: StrPath = pin_sets.DEFAULT, progress: Progress | None = None
) -> PinsWriteResult:
    """Take the commit and version from the pin files of the PyTorch checkout at `root`."""
    with running(progress):
        written = upkeep.import_from(
            PinFile.at(read.locate(arguments.location("--pins", pins))), arguments.path("DIR", root)
        )
        return PinsWriteResult(tuple(written))


def pins_export(
    root: StrPath = ".",
    *,
    pins: StrPath = pin_sets.DEFAULT,
    legacy: bool = False,
    progress: Progress | None = None,
) -> PinsWriteResult:
    """Write the commit and version as the pin files of the PyTorch checkout at `root`."""
    with running(progress):
        written = upkeep.export_to(
            pin_sets.load(arguments.location("--pins", pins)),
            arguments.path("DIR", root),
            legacy=legacy,
        )
        return PinsWriteResult(tuple(written))
