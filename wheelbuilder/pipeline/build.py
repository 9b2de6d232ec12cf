"""The main job: assemble a wheel from its pins, and put it through each gate before the judge."""

import importlib.metadata
import platform
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder import audit
from wheelbuilder.base import cache, console, files, variables
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.code_key import code_key
from wheelbuilder.base.errors import CheckFailed, CouldNotRun, WheelbuilderError
from wheelbuilder.diagnose import explain
from wheelbuilder.handoff import Runtime
from wheelbuilder.judge import Gate, Requirements, Verdict, judge, rules
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import Bundle
from wheelbuilder.pipeline import assembly, inputs, judging
from wheelbuilder.pipeline.assembly import Assembled
from wheelbuilder.pipeline.inputs import BuildRequest
from wheelbuilder.pipeline.smoke import Smoker
from wheelbuilder.reports import report as report_format
from wheelbuilder.reports.evidence import Evidence
from wheelbuilder.reports.findings import Finding, Waiver
from wheelbuilder.reports.report import Kind, Outcome, Report
from wheelbuilder.rewrite import assemble
from wheelbuilder.runtime import load
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.sandbox.compile import CompileFailed
from wheelbuilder.smoke import expectations, workloads
from wheelbuilder.smoke.plan import Plan
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.toolchain import recipes
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel.archive import open_wheel
from wheelbuilder.wheel.naming import WheelName
from wheelbuilder.wheel.scan import scan

_REPORT = "report.json"


@dataclass(frozen=True)
class BuiltWheel:
    """A wheel and the verdict on it. `path` is None if the judge refused it."""

    name: str
    sha256: str | None
    path: Path | None
    verdict: Verdict
    cached: bool = False
    """Whether the wheel and every report came from the cache, so that nothing was run."""

    @property
    def findings(self) -> list[Finding]:
        """What each gate found, and what the judge adds beyond saying that a gate failed."""
        found = [f for report in self.verdict.reports.values() for f in report.findings]
        added = (f for f in self.verdict.findings if f.rule != rules.FAILED.id and f not in found)
        return [*found, *added]


@dataclass(frozen=True)
class _Check:
    """How one kind of report is made, and all besides the wheel's bytes that decides it."""

    kind: Kind
    run: Callable[[], Report]
    depends_on: object
    """None if that cannot be known, so that the check is run every time."""


class _NotKept(Exception):
    """A report that must not be cached. It is raised through the cache, which keeps nothing."""

    def __init__(self, report: Report) -> None:
        self.report = report


@dataclass(frozen=True)
class Builder:
    """Builds one pin set's wheels."""

    pins: Pins
    request: BuildRequest
    toolchain: Toolchain
    sandbox: Sandbox

    @classmethod
    def of(cls, pins: Pins, request: BuildRequest, engine: str, bundle: str | None) -> "Builder":
        """A builder on the default cache. `bundle` overrides the pin set's."""
        judging.check_waivers(pins.waivers)
        if bundle == Bundle.FULL and pins.rocm.bundle != Bundle.FULL:
            reason = f"--bundle full was given, and the budget is for {pins.rocm.bundle}"
            pins = replace(pins, waivers=(*pins.waivers, Waiver("size-budget", reason)))
        pins = replace(pins, rocm=replace(pins.rocm, bundle=bundle or pins.rocm.bundle))
        store = Cache.default()
        sandbox = Sandbox(engine, pins.image, store)
        if engine != "auto":
            _ = sandbox.engine  # one that was asked for must work, even if nothing needs compiling
        return cls(pins, request, Toolchain.of(store, pins), sandbox)

    def build(self, python: str) -> BuiltWheel:
        """The judged wheel for a Python, in the cache. It stops at the first gate that refuses."""
        plan = Plan(
            self.pins.wheel.targets,
            expectations.load(pins=self.pins),
            workloads=workloads.load_all(self.pins.smoke.workloads),
            env=self.request.env,
        )
        chosen = inputs.choose(self.pins, python, self.request, self.toolchain, self.sandbox)
        name = assemble.wheel_name(chosen.pins, python)
        try:
            wheel = assembly.assembled(
                chosen, python, self.toolchain, lambda runtime: self._vet(runtime, name)
            )
        except _NotKept as refused:
            return BuiltWheel(str(name), None, None, self._judge_alone(refused.report))
        except CompileFailed as failure:
            raise _explained(failure) from failure

        checks = [self._audit(wheel), self._load(wheel)]
        if self.request.smoke:
            checks.append(self._smoke(wheel, plan))
        evidence, cached = Evidence(wheel.path.name, wheel.sha256), wheel.from_cache
        for check in checks:
            report, from_cache = self._report(wheel, check)
            evidence, cached = evidence.with_reports([report]), cached and from_cache
            so_far = judge(evidence, self._requirements(evidence.reports.keys()))
            if not so_far.ok:
                return BuiltWheel(wheel.path.name, wheel.sha256, None, so_far)
        verdict = judge(evidence, self._requirements(judging.TO_BUILD))
        path = wheel.path if verdict.ok else None
        return BuiltWheel(wheel.path.name, wheel.sha256, path, verdict, cached)

    def _requirements(self, reports: Collection[Kind]) -> Requirements:
        return Requirements(
            reports=tuple(reports),
            targets=[target.name for target in self.pins.wheel.targets],
            kernels=KERNELS,
            workloads=self.pins.smoke.workload_names,
            rule_waivers=self.pins.waivers,
            gate_waivers={} if self.request.smoke else {Gate.SMOKE: "--no-smoke was given"},
        )

    def _judge_alone(self, report: Report) -> Verdict:
        evidence = Evidence(report.wheel, report.sha256).with_reports([report])
        return judge(evidence, self._requirements([report.kind]))

    def _vet(self, runtime: Runtime, like: WheelName) -> None:
        """A runtime that would fail the audit must not cost hours of compiling first."""
        if runtime == Runtime():
            return
        with self.toolchain.cache.scratch() as scratch, console.step("Audit the runtime"):
            name = assemble.runtime_alone(runtime, like, scratch / "wheel")
            audited = audit.audit(scratch / "wheel", audit.Options(), str(name))
        findings = (*audited.findings, *runtime.findings)
        report = replace(audited, wheel=str(like), sha256=None, findings=findings)
        if not self._judge_alone(report).ok:
            raise _NotKept(report)

    def _audit(self, wheel: Assembled) -> _Check:
        options = audit.Options(max_size_mb=self.pins.wheel.max_size_mb)

        def run() -> Report:
            with console.step("Audit"):
                report = audit.audit(wheel.path, options)
            return replace(report, findings=(*report.findings, *wheel.runtime_findings))

        policies = importlib.metadata.version("auditwheel")
        code = code_key("wheelbuilder.audit")
        return _Check(Kind.AUDIT, run, (options, wheel.runtime_findings, policies, code))

    def _load(self, wheel: Assembled) -> _Check:
        def run() -> Report:
            with open_wheel(wheel.path) as opened, console.step("Load on the oldest system"):
                return load.check(opened, scan(opened), self.toolchain, self.pins.wheel.policy)

        python = WheelName.parse(wheel.path.name).pythons[0]
        system = (recipes.OLDEST_SYSTEM, recipes.python(python))
        is_on_oldest = self.pins.wheel.policy == recipes.SYSROOT_POLICY
        place = list(map(self.toolchain.key, system)) if is_on_oldest else platform.libc_ver()
        return _Check(Kind.LOAD, run, (place, code_key("wheelbuilder.runtime")))

    def _smoke(self, wheel: Assembled, plan: Plan) -> _Check:
        smoker = Smoker(self.pins, self.toolchain, plan, self.request.torch_from)

        def run() -> Report:
            return smoker.compile_wheel(wheel.path).report

        # A script of the user's may import anything, and a lent torch or a variable may change.
        is_all_shipped = all(workload.lock for workload in plan.workloads)
        if self.request.torch_from or plan.env or not is_all_shipped:
            return _Check(Kind.SMOKE, run, depends_on=None)
        torches = [smoker.torch_key(p) for p in self.pins.wheel.pythons] if plan.workloads else []
        code = code_key("wheelbuilder.smoke", "wheelbuilder.pipeline.smoke")
        return _Check(Kind.SMOKE, run, (plan, torches, variables.for_compilers(), code))

    def _report(self, wheel: Assembled, check: _Check) -> tuple[Report, bool]:
        """A check's report, and whether the cache had it."""
        if check.depends_on is None:
            return check.run(), False

        def make(folder: Path) -> None:
            report = check.run()
            # What runs code may fail by bad luck, and is tried again. An audit only reads.
            if report.verdict == Outcome.FAILED and check.kind != Kind.AUDIT:
                raise _NotKept(report)
            files.write(folder / _REPORT, files.json_bytes(report.to_json()))

        key = cache.key(wheel.sha256, wheel.path.name, check.depends_on)
        try:
            entry = self.toolchain.cache.obtain(check.kind, key, make)
        except _NotKept as failed:
            return failed.report, False
        return report_format.load(entry.folder / _REPORT), not entry.is_new


def _explained(failure: CompileFailed) -> WheelbuilderError:
    """The failure with its cause, if the log shows one that `explain` knows."""
    hit = explain.explain_file(failure.log).first
    if hit is None or hit.cause is None or not hit.number:
        return failure
    kind = CouldNotRun if hit.cause.retry else CheckFailed
    cause = f"{failure.cause}: {hit.line[:300]}\n  {hit.cause.cause}"
    return kind(cause, f"{hit.cause.remedy} {failure.remedy}", failure.output)
