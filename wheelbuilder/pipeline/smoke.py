"""Set up an environment for a wheel or an interpreter, and run a smoke tier in it."""

from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder import gpus
from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console, files
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import RocmPins
from wheelbuilder.pins.versions import rocm_series
from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.reports.report import Kind, Report
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.smoke import compile_tier, environment, gpu_tier
from wheelbuilder.smoke.compile_tier import Plan
from wheelbuilder.smoke.workers import Interpreter
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel.archive import open_wheel


@dataclass(frozen=True)
class GpuOptions:
    """`torch_from` is an interpreter whose torch to use, in place of installing one."""

    engine: str = "host"
    torch_from: Path | None = None
    allow_cuda: bool = False
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class Smoker:
    """Runs the tiers with one pin set's toolchain."""

    pins: Pins
    toolchain: Toolchain
    plan: Plan

    def compile_wheel(self, path: Path) -> Report:
        """The compile tier, on a wheel in a fresh environment."""
        with (
            open_wheel(path) as wheel,
            self.toolchain.cache.scratch() as scratch,
            console.step(f"Compile the kernels with {path.name}"),
        ):
            python = environment.for_compiling(wheel, self.toolchain, self._sandbox(), scratch)
            return compile_tier.run(
                python, self.plan, Report(Kind.SMOKE, path.name, files.sha256(path))
            )

    def launch_wheel(self, path: Path, options: GpuOptions) -> Report:
        """The GPU tier, on a wheel in a fresh environment."""
        with open_wheel(path) as wheel, self.toolchain.cache.scratch() as scratch:
            blank = Report(Kind.GPU, path.name, files.sha256(path))
            # Look before fetching gigabytes of torch. A launcher may lead to GPUs elsewhere.
            if not (gpus.amd() or options.torch_from or options.launcher):
                return gpu_tier.without_gpu(blank, self.plan)
            sandbox = self._sandbox(options.engine)
            python = environment.for_launching(
                wheel, self.toolchain, sandbox, scratch, options.torch_from
            )
            if not options.torch_from:
                environment.add_torch(python.python, self.pins.rocm, scratch)
            return self._launch(python, blank, options)

    def installed(self, path: Path, gpu: GpuOptions | None) -> Report:
        """Either tier, on an interpreter's own Triton. The report is bound to no wheel."""
        with self.toolchain.cache.scratch() as scratch:
            python = environment.installed(path, self._sandbox(), scratch)
            if gpu is None:
                return compile_tier.run(python, self.plan, Report(Kind.SMOKE, "installed", None))
            return self._launch(python, Report(Kind.GPU, "installed", None), gpu)

    def _launch(self, python: Interpreter, blank: Report, options: GpuOptions) -> Report:
        python = replace(environment.with_references(python), launcher=options.launcher)
        return gpu_tier.run(python, self.plan, blank, allow_cuda=options.allow_cuda)

    def _sandbox(self, engine: str = "host") -> Sandbox:
        return Sandbox(engine, self.pins.image, self.toolchain.cache)


def rocm_of(record: BuildRecord) -> RocmPins:
    """The ROCm and the torch that a wheel was built for."""
    torch = record.torch or _torch_of_shipped_twin(record)
    return RocmPins(record.rocm, record.bundle, sources=(), torch=torch, torch_index="")


def _torch_of_shipped_twin(record: BuildRecord) -> str:
    """For a record that names no torch: that of a shipped set with its Triton and ROCm, or any."""
    for pins in map(pin_sets.load, pin_sets.shipped_names()):
        same_rocm = rocm_series(pins.rocm.version) == rocm_series(record.rocm)
        if same_rocm and pins.triton.version == record.triton_version:
            return pins.rocm.torch
    return "torch"
