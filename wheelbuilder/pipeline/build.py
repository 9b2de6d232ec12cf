"""The main job: pins, inputs, assemble, gates, and only then the output folder."""

import importlib.metadata
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from wheelbuilder import assemble, audit
from wheelbuilder.base import cache, console, files, text
from wheelbuilder.base.errors import CheckFailed, CouldNotRun, WheelbuilderError
from wheelbuilder.diagnose import explain
from wheelbuilder.pins import Pins
from wheelbuilder.pipeline import inputs
from wheelbuilder.pipeline.inputs import Inputs, Request
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.reports import export, findings
from wheelbuilder.reports import report as stored
from wheelbuilder.reports.report import Report
from wheelbuilder.runtime import load, rules
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.sandbox.compile import CompileFailed
from wheelbuilder.smoke import expectations
from wheelbuilder.smoke.compile_tier import Plan
from wheelbuilder.toolchain import recipes
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel import components, provenance
from wheelbuilder.wheel.archive import open_wheel
from wheelbuilder.wheel.build_record import BuildRecord, Input
from wheelbuilder.wheel.naming import WheelName
from wheelbuilder.wheel.parts import Runtime
from wheelbuilder.wheel.scan import scan

_CODE = ("assemble", "audit", "base", "elf", "pins", "pipeline", "reports", "runtime", "wheel")
_LIBRARIES = ("auditwheel", "patchelf", "zlib-ng")


@dataclass(frozen=True)
class Result:
    """A wheel and its gates' reports. `path` is None if a gate stopped it."""

    name: str
    path: Path | None
    reports: tuple[Report, ...]
    cached: bool = False


class _Stopped(Exception):
    """A gate failed. Raised through the cache, so that it keeps nothing of the wheel."""

    def __init__(self, *reports: Report) -> None:
        self.reports = reports


@dataclass(frozen=True)
class Builder:
    """Builds one pin set's wheels."""

    pins: Pins
    request: Request
    toolchain: Toolchain
    sandbox: Sandbox

    def build(self, python: str) -> Result:
        """The checked wheel for a Python, in the cache."""
        chosen = inputs.choose(self.pins, python, self.request, self.toolchain, self.sandbox)
        name, made = assemble.wheel_name(chosen.pins, python), []

        def make(folder: Path) -> None:
            made.append(folder)
            console.say(f"building {name}")
            self._make(chosen, python, folder)

        reports: list[Report] = []
        try:
            entry = self.toolchain.cache.entry("wheel", self._key(chosen, python), make)
            (path,) = entry.glob("*.whl")
            reports += map(stored.load, stored.beside(path))
            reports += [self._smoke(path, reports[0])] if self.request.smoke else []
        except _Stopped as stopped:
            return Result(str(name), None, (*reports, *stopped.reports))
        except CompileFailed as failure:
            raise _explained(failure) from failure
        return Result(path.name, path, tuple(reports), cached=not made)

    def _key(self, chosen: Inputs, python: str) -> str:
        pins, environments = (
            chosen.pins,
            [recipes.BINUTILS, recipes.OLDEST_SYSTEM, recipes.python(python)],
        )
        return cache.key(
            (chosen.key, _record(chosen, ()), pins.wheel, pins.waivers, python),
            [self.toolchain.key(recipe) for recipe in environments],
            [importlib.metadata.version(library) for library in _LIBRARIES],
            cache.code_key(*_CODE),
        )

    def _make(self, chosen: Inputs, python: str, folder: Path) -> None:
        started, pins = datetime.now(UTC), chosen.pins
        if chosen.route == "prebuilt":
            triton, runtime = chosen.triton(), chosen.runtime()
        else:
            runtime = chosen.runtime()
            self._audit_runtime(runtime, assemble.wheel_name(pins, python))
            triton = chosen.triton()
        binutils = self.toolchain.install(recipes.BINUTILS) if pins.wheel.strip else None
        record = _record(
            chosen, (*triton.inputs, *runtime.inputs, *(binutils.inputs if binutils else ()))
        )
        with (
            open_wheel(triton.path) as base,
            self.toolchain.cache.scratch() as scratch,
            console.step("Assemble"),
        ):
            name = assemble.wheel_name(pins, python, base)
            path = folder / str(name)
            strip = binutils.tool("strip") if binutils else None
            assemble.assemble(base, runtime, name, record, strip, scratch / "wheel")
            (scratch / "wheel").replace(path)
        reports = self._gates(path, runtime)
        for report in reports:
            stored.save(folder, report)
        builders = {"triton": triton.builder, "runtime": runtime.builder}
        parameters = {"python": name.pythons[0], "name": name.project, "version": name.version}
        subject = (path.name, reports[0].sha256 or "")
        statement = provenance.statement(
            subject, record, parameters, builders, started, runtime.unused_inputs
        )
        files.write(folder / f"{name}{provenance.SUFFIX}", files.json_bytes(statement))

    def _audit_runtime(self, runtime: Runtime, like: WheelName) -> None:
        """A runtime that would fail the audit must not cost hours of compiling first."""
        if runtime == Runtime():
            return
        with self.toolchain.cache.scratch() as scratch, console.step("Audit the runtime"):
            name = assemble.runtime_alone(runtime, like, scratch / "wheel")
            options = audit.Options(waivers=self._audit_options().waivers)
            report = self._with_findings(
                audit.audit(scratch / "wheel", options, str(name)), runtime
            )
        if not report.ok:
            raise _Stopped(replace(report, wheel=str(like)))

    def _gates(self, path: Path, runtime: Runtime) -> list[Report]:
        with open_wheel(path) as wheel:
            with console.step("Audit"):
                scanned = scan(wheel)
                audited = self._with_findings(
                    audit.audit_scanned(wheel, scanned, self._audit_options()), runtime
                )
            if not audited.ok:
                raise _Stopped(audited)
            with console.step("Load on the oldest system"):
                loaded = load.check(wheel, scanned, self.toolchain, self.pins.wheel.policy)
            if loaded.verdict == "failed":
                raise _Stopped(audited, loaded)
            sbom = wheel.info_file(components.SBOM_FILE) or b""
        files.write(path.with_name(path.name + provenance.SBOM_SUFFIX), sbom)
        return [audited, loaded]

    def _audit_options(self) -> audit.Options:
        waivers = [waiver for waiver in self.pins.waivers if waiver.rule not in rules.WAIVABLE]
        return audit.Options(max_size_mb=self.pins.wheel.max_size_mb, waivers=waivers)

    def _with_findings(self, report: Report, runtime: Runtime) -> Report:
        extra = findings.waive(runtime.findings, self.pins.waivers)
        return replace(report, findings=(*report.findings, *extra))

    def _smoke(self, path: Path, audited: Report) -> Report:
        plan = Plan(self.pins.wheel.targets, expectations.load())

        def make(folder: Path) -> None:
            report = Smoker(self.pins, self.toolchain, plan).compile_wheel(path)
            if not report.ok:
                raise _Stopped(report)
            stored.save(folder, report)

        key = cache.key(audited.sha256, path.name, plan.targets, cache.code_key("smoke", "reports"))
        return stored.load(
            stored.beside(self.toolchain.cache.entry("smoke", key, make) / path.name)[0]
        )


def deliver(result: Result, out: Path) -> Result:
    """Copy a wheel that passed to the output folder: its reports first, and itself last."""
    if result.path is None:
        return result
    for suffix in (provenance.SUFFIX, provenance.SBOM_SUFFIX):
        files.copy(result.path.with_name(result.name + suffix), out / (result.name + suffix))
    export.store(out, *result.reports)
    files.copy(result.path, out / result.name)
    return replace(result, path=out / result.name)


def _explained(failure: CompileFailed) -> WheelbuilderError:
    hit = explain.explain_file(failure.log).first
    if hit is None or hit.cause is None or not hit.number:
        return failure
    kind = CouldNotRun if hit.cause.retry else CheckFailed
    cause = f"{failure.cause}: {hit.line[:300]}\n  {hit.cause.cause}"
    return kind(cause, f"{hit.cause.remedy} {failure.remedy}", failure.output)


def _record(chosen: Inputs, used: tuple[Input, ...]) -> BuildRecord:
    pins = chosen.pins
    return BuildRecord(
        repository=text.without_credentials(pins.triton.repository),
        branch=pins.triton.branch,
        commit=pins.triton.commit,
        triton_version=pins.triton.version,
        route=chosen.route,
        modified=chosen.modified,
        rocm=pins.rocm.version,
        bundle=pins.rocm.bundle,
        policy=pins.wheel.policy,
        torch=pins.rocm.torch,
        targets=tuple(target.name for target in pins.wheel.targets),
        inputs=tuple(sorted(dict.fromkeys(used), key=lambda item: item.role)),
    )
