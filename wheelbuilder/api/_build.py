"""`build`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import StrPath, Texts
from wheelbuilder.api._result import CommandResult, running
from wheelbuilder.base import toml_schema
from wheelbuilder.base.console import Progress
from wheelbuilder.pins import Pins, values
from wheelbuilder.pins.model import BUNDLES
from wheelbuilder.pipeline import delivery
from wheelbuilder.pipeline.build import Builder, BuiltWheel
from wheelbuilder.pipeline.inputs import BuildRequest
from wheelbuilder.reports.findings import Finding
from wheelbuilder.sandbox import ENGINES
from wheelbuilder.toolchain import pythons as interpreters


@dataclass(frozen=True)
class BuildResult(CommandResult):
    """Each wheel and the verdict on it. The build stops at a refused one, so that is the last."""

    wheels: tuple[BuiltWheel, ...]
    sizes: Mapping[Path, int]
    """Of the wheels that were written, in bytes."""
    alias: Path | None = None
    """The `triton` alias, if the pin set asks for one and every wheel passed."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """The wheels that passed and were written, and then any alias."""
        written = [*(wheel.path for wheel in self.wheels), self.alias]
        return tuple(path for path in written if path)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Every wheel's findings."""
        return tuple(finding for wheel in self.wheels for finding in wheel.findings)

    @property
    def exit_code(self) -> int:
        """1 if a wheel was refused, or 3 if only because a gate could not run."""
        return self.wheels[-1].verdict.exit_code

    def _document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "wheels": [self._keys_of(wheel) for wheel in self.wheels],
            "alias": str(self.alias) if self.alias else None,
        }

    def _keys_of(self, wheel: BuiltWheel) -> dict[str, object]:
        return {
            "name": wheel.name,
            "path": str(wheel.path) if wheel.path else None,
            "sha256": wheel.sha256 if wheel.path else None,
            "size": self.sizes[wheel.path] if wheel.path else None,
            "cached": wheel.cached,
            "waived": wheel.verdict.waived,
            "findings": [finding.to_json() for finding in wheel.findings],
            "reports": {kind: report.to_json() for kind, report in wheel.verdict.reports.items()},
        }


def build(
    *,
    pins: StrPath = pin_sets.DEFAULT,
    pythons: Texts = (),
    from_source: bool = False,
    source: StrPath | None = None,
    llvm: StrPath | None = None,
    engine: str = "auto",
    bundle: str | None = None,
    jobs: int | None = None,
    rocm: StrPath | None = None,
    smoke: bool = True,
    torch_from: StrPath | None = None,
    env: Texts = (),
    out: StrPath = "dist",
    progress: Progress | None = None,
) -> BuildResult:
    """Turn a pin set into wheels. One reaches `out` only after the audit, load and smoke gates."""
    with running(progress):
        versions = arguments.texts("--python", pythons, values.python)
        folder = arguments.path("--out", out)
        if not smoke:
            for_smoke = {"--torch-from": torch_from, "--env": env}
            arguments.refuse_unused("with --no-smoke", "Leave out one or the other.", for_smoke)
        request = BuildRequest(
            from_source=from_source,
            source=arguments.optional_path("--source", source),
            rocm=arguments.optional_path("--rocm", rocm),
            smoke=smoke,
            env=arguments.variables("--env", env),
            torch_from=interpreters.named(arguments.location("--torch-from", torch_from))
            if torch_from
            else None,
        )
        builder = builder_for(
            pin_sets.load(arguments.location("--pins", pins)), request, llvm, engine, bundle, jobs
        )
        wheels = delivery.build_into(builder, versions, folder)
        sizes = {wheel.path: wheel.path.stat().st_size for wheel in wheels if wheel.path}
        alias = None
        if builder.pins.wheel.alias and all(wheel.path for wheel in wheels):
            alias = delivery.write_alias(builder.pins, folder)
        return BuildResult(tuple(wheels), sizes, alias)


def builder_for(
    pins: Pins,
    request: BuildRequest,
    llvm: StrPath | None,
    engine: str,
    bundle: str | None,
    jobs: int | None,
) -> Builder:
    """A builder for the arguments that say how to compile, wherever a wheel is built."""
    request = replace(
        request,
        llvm=arguments.optional_path("--llvm", llvm),
        jobs=None if jobs is None else arguments.count("--jobs", jobs),
    )
    return Builder.of(
        pins,
        request,
        arguments.text("--engine", engine, toml_schema.one_of(("auto", *ENGINES))),
        arguments.optional_text("--bundle", bundle, toml_schema.one_of(BUNDLES)),
    )
