"""A `smoke` run: choose the targets for each wheel, test it, and store its report."""

import errno
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console
from wheelbuilder.base.cache import Cache
from wheelbuilder.pins import Pins, Target
from wheelbuilder.pins.values import SHIPPED_WORKLOADS
from wheelbuilder.pipeline.smoke import GpuOptions, Smoker, rocm_of
from wheelbuilder.records import build_record
from wheelbuilder.reports.report import Outcome, Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.smoke import expectations, workloads
from wheelbuilder.smoke.plan import DEFAULT_SECONDS, Plan
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.smoke.workloads import Workload
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel.archive import open_wheel


@dataclass(frozen=True)
class KernelChoice:
    """What the user chose to test. No targets means the pin set's, and no kernels means all."""

    targets: Sequence[str] = ()
    kernels: Sequence[str] = ()
    expect: Path | None = None
    seconds: int = DEFAULT_SECONDS
    workloads: Sequence[str] = ()
    all_configs: bool = True
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    torch_from: Path | None = None

    def smoker(self, pins: Pins | None) -> Smoker:
        """A smoker for this choice. With no pin set, it takes the default without its workloads."""
        usual = pins.smoke.workloads if pins else ()
        pins = pins or pin_sets.load()
        plan = Plan(
            targets=[Target(name) for name in dict.fromkeys(self.targets)] or pins.wheel.targets,
            expectations=expectations.load(self.expect, pins),
            kernels=list(dict.fromkeys(self.kernels or KERNELS)),
            seconds=self.seconds,
            workloads=self.workloads_or(usual),
            all_configs=self.all_configs,
            env=self.env,
        )
        return Smoker(pins, Toolchain.of(Cache.default(), pins), plan, self.torch_from)

    def workloads_or(self, usual: Iterable[str]) -> tuple[Workload, ...]:
        """The chosen workloads; the usual ones if neither a kernel nor a workload was named."""
        return workloads.load_all(self.workloads if self.workloads or self.kernels else usual)


@dataclass(frozen=True)
class SmokeRun:
    """Without `pins`, a wheel's own record says what it is for. Without `gpu`, it is compiled."""

    choice: KernelChoice
    pins: Pins | None = None
    gpu: GpuOptions | None = None
    out: Path | None = None

    def wheel_tester(self) -> Callable[[Path], Report]:
        """A function that tests a wheel, and stores its report in `out` or beside it."""
        return partial(self._on_wheel, self._smoker())

    def on_installed(self, python: Path) -> Report:
        """Test an interpreter's own Triton. The report is stored only if there is an `out`."""
        report = self._smoker().installed(python, self.gpu)
        if self.out:
            _store(self.out, report)
        return report

    def _smoker(self) -> Smoker:
        smoker = self.choice.smoker(self.pins)
        # A machine answers for the GPUs that it has, unless told which it must have.
        if self.gpu and not self.choice.targets:
            return _with_targets(smoker, ())
        return smoker

    def _on_wheel(self, smoker: Smoker, path: Path) -> Report:
        with open_wheel(path) as wheel:
            record = build_record.of(wheel)
        if record and not self.pins:
            smoker = replace(smoker, pins=replace(smoker.pins, rocm=rocm_of(record)))
            # A record names a script, but only its pin file says where that is.
            shipped = [name for name in record.workloads if name in SHIPPED_WORKLOADS]
            plan = replace(smoker.plan, workloads=self.choice.workloads_or(shipped))
            smoker = replace(smoker, plan=plan)
            if not (self.choice.targets or self.gpu):
                smoker = _with_targets(smoker, record.targets)
        report = (
            smoker.launch_wheel(path, self.gpu) if self.gpu else smoker.compile_wheel(path).report
        )
        # A run that tested nothing must not stand beside the results of one that did.
        if report.cells or report.verdict == Outcome.FAILED:
            _store_if_writable(self.out or path.parent, report)
        return report


def _store_if_writable(folder: Path, report: Report) -> None:
    """A wheel may lie on a read-only share, and its results are still worth returning."""
    try:
        _store(folder, report)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        console.warn(f"the reports were not saved ({error.strerror}); choose a folder with --out")


def _store(folder: Path, report: Report) -> None:
    store = EvidenceStore(folder, report.wheel)
    store.record(report)
    store.write_pages(report.sha256)


def _with_targets(smoker: Smoker, names: Sequence[str]) -> Smoker:
    return replace(smoker, plan=replace(smoker.plan, targets=[Target(name) for name in names]))
