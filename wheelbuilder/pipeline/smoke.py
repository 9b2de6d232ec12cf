"""Set up an environment for a wheel or an interpreter, and run a smoke tier in it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder import gpus
from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console, files, text
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import RocmPins
from wheelbuilder.records import build_record
from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.reports.report import Kind, Report
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.smoke import (
    compile_tier,
    cpu_torch,
    environment,
    gpu_tier,
    packages,
    rules,
    verdicts,
)
from wheelbuilder.smoke.cell_cache import CellCache
from wheelbuilder.smoke.observed import Observed
from wheelbuilder.smoke.plan import Plan
from wheelbuilder.smoke.workers import Interpreter
from wheelbuilder.smoke.workload_tier import Program
from wheelbuilder.smoke.workloads import Workload
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.versions import rocm_series
from wheelbuilder.wheel.archive import Wheel, open_wheel

_HAS_TORCH = "bool(importlib.util.find_spec('torch'))"


@dataclass(frozen=True)
class GpuOptions:
    """Where the GPU tier runs, and what may count as a pass."""

    engine: str = "host"
    allow_cuda: bool = False
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompiledWheel:
    """The compile tier's report, and each compiled cell's assembly by its place."""

    report: Report
    listings: dict[str, str]


@dataclass(frozen=True)
class Smoker:
    """Runs the tiers with one pin set's toolchain.

    `torch_from` is an interpreter whose torch and other packages to use, in place of installing.
    """

    pins: Pins
    toolchain: Toolchain
    plan: Plan
    torch_from: Path | None = None

    def compile_wheel(self, path: Path, *, reuse: bool = False) -> CompiledWheel:
        """The compile tier, on a wheel in a fresh environment.

        With `reuse`, what these very bytes have compiled before is not compiled again.
        """
        self._warn_of_unused_options()
        with open_wheel(path) as wheel:
            blank = _blank(Kind.SMOKE, wheel)
            kept = CellCache(self.toolchain.cache, blank.sha256 or "", self.plan)
            catalogue = kept.get() if reuse else None
            if catalogue:
                console.say(f"the catalogue's cells of {path.name} are in the cache")
            if catalogue and not self.plan.workloads:
                parts = [catalogue]
            else:
                with self.toolchain.cache.scratch() as scratch:
                    python = self._environment(wheel, scratch)
                    if catalogue is None:
                        catalogue = self._catalogue(python, path.name)
                        kept.put(catalogue)
                    parts = self._with_workloads(catalogue, python, path.name, kept.stages, reuse)
        listings = {place: code for seen in parts for place, code in seen.listings.items()}
        return CompiledWheel(verdicts.report(blank, parts, self.plan.expectations), listings)

    def launch_wheel(self, path: Path, options: GpuOptions) -> Report:
        """The GPU tier, on a wheel in a fresh environment."""
        self._warn_of_unused_options(uses_torch=True)
        with open_wheel(path) as wheel, self.toolchain.cache.scratch() as scratch:
            blank = _blank(Kind.GPU, wheel)
            # Look before fetching gigabytes of torch. A launcher may lead to GPUs elsewhere.
            if not (gpus.amd() or self.torch_from or options.launcher):
                return gpu_tier.without_gpu(blank, self.plan)
            sandbox = self._sandbox(options.engine)
            python = environment.for_launching(
                wheel, self.toolchain, sandbox, scratch, self.torch_from
            )
            if not self.torch_from:
                environment.add_torch(python.python, self.pins.rocm, scratch)
            return self._launch(python, blank, options)

    def installed(self, path: Path, gpu: GpuOptions | None) -> Report:
        """Either tier, on an interpreter's own Triton. The report is bound to no wheel."""
        self._warn_of_unused_options()
        with self.toolchain.cache.scratch() as scratch:
            python = environment.installed(path, self._sandbox(), scratch)
            if gpu is not None:
                return self._launch(python, Report(Kind.GPU, "installed", None), gpu)
            parts = self._with_workloads(self._catalogue(python, "installed"), python, "installed")
        blank = Report(Kind.SMOKE, "installed", None)
        return verdicts.report(blank, parts, self.plan.expectations)

    def torch_key(self, python: str) -> object:
        """What stands for the workloads' torch in a cache key."""
        if self.torch_from:
            return self.torch_from
        return cpu_torch.key(self.toolchain, self.pins.rocm.torch, python)

    def _warn_of_unused_options(self, *, uses_torch: bool = False) -> None:
        """Whether there is a workload depends on the pin set or the wheel, so this is no error."""
        for_workloads = {
            "--torch-from": self.torch_from and not uses_torch,
            "--env": self.plan.env,
            "--no-all-configs": not self.plan.all_configs,
        }
        for flag, is_given in for_workloads.items():
            if is_given and not self.plan.workloads:
                console.warn(f"{flag} has no effect, as there is no workload to run")

    def _environment(self, wheel: Wheel, scratch: Path) -> Interpreter:
        lender = self.torch_from if self.plan.workloads else None
        if self.plan.workloads and lender is None:
            version = environment.python_for(wheel, None)
            lender = cpu_torch.interpreter(self.toolchain, self.pins.rocm.torch, version)
        return environment.for_compiling(wheel, self.toolchain, self._sandbox(), scratch, lender)

    def _catalogue(self, python: Interpreter, wheel: str) -> Observed:
        with console.step(f"Compile the kernels with {wheel}"):
            return compile_tier.observe(python, self.plan, wheel)

    def _with_workloads(
        self,
        catalogue: Observed,
        python: Interpreter,
        wheel: str,
        stages: Path | None = None,
        reuse: bool = False,
    ) -> list[Observed]:
        parts = [catalogue]
        if not catalogue.cells:
            return parts  # a Triton that cannot be used would fail every workload too
        targets = text.plural(len(self.plan.targets), "target")
        for workload in self.plan.workloads:
            if not environment.ask(python.python, _HAS_TORCH):
                parts.append(self._not_run(workload, wheel))
                continue
            program = replace(self._program(workload, python), stages=stages, reuse=reuse)
            with console.step(f"Run {workload.name} for {targets}"), self._hiding_variables():
                parts.append(program.observe(self.pins.rocm.version, wheel))
        return parts

    def _not_run(self, workload: Workload, wheel: str) -> Observed:
        if self.torch_from or wheel == "installed":
            why = "that interpreter has no torch"
        else:
            why = f"no CPU build of {self.pins.rocm.public_torch} is locked for this Python"
        message = f"{workload.name} was not run: {why}"
        finding = rules.WORKLOAD_NOT_RUN.found(wheel, message, workload=workload.name)
        return Observed(findings=(finding,))

    def _program(self, workload: Workload, python: Interpreter) -> Program:
        folders = packages.folders_for(workload, python, self.toolchain.cache, self.pins.mirrors)
        return Program(workload, folders, python, self.plan)

    def _launch(self, python: Interpreter, blank: Report, options: GpuOptions) -> Report:
        python = replace(environment.with_references(python), launcher=options.launcher)
        with self._hiding_variables():
            return gpu_tier.run(
                python,
                self.plan,
                blank,
                allow_cuda=options.allow_cuda,
                prepare=lambda: [self._program(each, python) for each in self.plan.workloads],
            )

    def _hiding_variables(self) -> AbstractContextManager[None]:
        """A variable that was passed on may be secret, whatever its name."""
        return text.hiding(self.plan.env.values())

    def _sandbox(self, engine: str = "host") -> Sandbox:
        return Sandbox(engine, self.pins.image, self.toolchain.cache)


def rocm_of(record: BuildRecord) -> RocmPins:
    """The ROCm and the torch that a wheel was built for."""
    torch = record.torch or _torch_of_shipped_twin(record)
    return RocmPins(record.rocm, record.bundle, sources=(), torch=torch, torch_index="")


def _torch_of_shipped_twin(record: BuildRecord) -> str:
    """For a record that names no torch: that of a shipped set with its Triton and ROCm, or any."""
    for pins in pin_sets.shipped_sets():
        same_rocm = rocm_series(pins.rocm.version) == rocm_series(record.rocm)
        if same_rocm and pins.triton.version == record.triton_version:
            return pins.rocm.torch
    return "torch"


def _blank(kind: Kind, wheel: Wheel) -> Report:
    """A report that names a wheel's bytes and, for its page, what the wheel was built from."""
    record = build_record.of(wheel)
    facts = {"commit": record.commit, "rocm": record.rocm} if record else {}
    return Report(kind, wheel.path.name, files.sha256(wheel.path), facts=facts)
