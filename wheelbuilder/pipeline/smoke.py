"""Set up an environment for a wheel or an interpreter, and run a smoke tier in it."""

from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import console, files, gpus
from wheelbuilder.pins import Pins
from wheelbuilder.reports.report import Report
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.smoke import compile_tier, environment, gpu_tier
from wheelbuilder.smoke.compile_tier import Plan
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel.archive import open_wheel


@dataclass(frozen=True)
class GpuOptions:
    """`torch_from` is an interpreter whose torch to use, in place of installing one."""

    engine: str = "host"
    torch_from: Path | None = None
    allow_cuda: bool = False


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
            python = environment.fresh(wheel, self.toolchain, self._sandbox(), scratch)
            return compile_tier.run(
                python, self.plan, Report("smoke", path.name, files.sha256(path))
            )

    def launch_wheel(self, path: Path, options: GpuOptions) -> Report:
        """The GPU tier, on a wheel in a fresh environment."""
        with open_wheel(path) as wheel, self.toolchain.cache.scratch() as scratch:
            blank = Report("gpu", path.name, files.sha256(path))
            if not (gpus.amd() or options.torch_from):  # before fetching gigabytes of torch
                return gpu_tier.without_gpu(blank, self.plan)
            sandbox = self._sandbox(options.engine)
            python = environment.fresh(wheel, self.toolchain, sandbox, scratch, options.torch_from)
            if options.torch_from:
                python = environment.borrow_packages(python, options.torch_from)
            else:
                environment.add_torch(python.python, self.pins.rocm, scratch)
            python = environment.with_references(python)
            return gpu_tier.run(python, self.plan, blank, allow_cuda=options.allow_cuda)

    def installed(self, path: Path, gpu: GpuOptions | None) -> Report:
        """Either tier, on an interpreter's own Triton. The report is bound to no wheel."""
        with self.toolchain.cache.scratch() as scratch:
            python = environment.installed(path, self._sandbox(), scratch)
            if gpu is None:
                return compile_tier.run(python, self.plan, Report("smoke", "installed", None))
            python, blank = environment.with_references(python), Report("gpu", "installed", None)
            return gpu_tier.run(python, self.plan, blank, allow_cuda=gpu.allow_cuda)

    def _sandbox(self, engine: str = "host") -> Sandbox:
        return Sandbox(engine, self.pins.image, self.toolchain.cache)
