"""`check`."""

import platform
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from wheelbuilder import options as declare
from wheelbuilder import pins as pin_sets
from wheelbuilder.api._result import ReportsResult, command
from wheelbuilder.api._smoke import TierOptions, reports_folder, save
from wheelbuilder.api._wheels import file_of, is_requirement
from wheelbuilder.base import console
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput
from wheelbuilder.checks import overview
from wheelbuilder.checks.overview import Overview
from wheelbuilder.checks.plan import Plan
from wheelbuilder.checks.trial import Trial
from wheelbuilder.elf.policy import version_order
from wheelbuilder.isolation import cpu_torch
from wheelbuilder.options import Paths, argument
from wheelbuilder.pins import Pins, Target, lookup
from wheelbuilder.pins.values import INDUCTOR
from wheelbuilder.records import alias, build_record
from wheelbuilder.reports.findings import Finding, exit_code, waive
from wheelbuilder.reports.kinds import TO_BUILD, Kind
from wheelbuilder.reports.report import Report
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.toolchain.recipes import SYSROOT_POLICY
from wheelbuilder.wheel.archive import Wheel, open_wheel


class VerdictOptions(TierOptions):
    # Several, as `dist/*.whl` also catches the wheel's alias.
    wheel: Paths = argument(
        "WHEEL",
        "a file or NAME==VERSION (default: the Triton that --torch requires)",
        declare.path,
        kw_only=False,
        many=True,
        default=(),
    )


class CheckResult(ReportsResult):
    """One verdict on a Triton. `reports` are whole, and `findings` only what bears on its user."""

    overview: Overview
    page: Path | None

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Without the faults of packaging that cannot harm a user of an AMD GPU."""
        return self.overview.findings

    @property
    def exit_code(self) -> int:
        """1 when the Triton is not safe, and 0 when it is.

        3 when nothing was found wrong, but a check could not run.
        """
        return exit_code(self.findings)

    def _document(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self.overview), "page": self.page, "reports": self.reports}


@command(VerdictOptions)
def check(options: VerdictOptions) -> CheckResult:
    """Say whether a Triton is safe for a torch, some GPUs and your own programs, with no GPU."""
    options.refuse_idle()
    chosen = options.chosen_pins()
    pins = pin_sets.load(chosen) if chosen else None
    Plan.of(options, pins)  # a mistake in the options must not cost a download
    if options.installed:
        declare.refuse(options.given("wheel"), "with --installed")
        path, folder, kinds = options.installed, options.out, [Kind.SMOKE]
        pins = pins or pin_sets.load()
    else:
        given = _given(options, pins)
        if pins is None and is_requirement(given):
            pins = _shipped_for(str(given).partition("==")[2])  # it decides the wheel's Python
        path, kinds = file_of(given, pins), list(TO_BUILD)
        folder = options.out or reports_folder(given)
        with open_wheel(path) as wheel:
            pins = _held_to(wheel, pins)

    pins = replace(pins, smoke=replace(pins.smoke, workloads=(INDUCTOR, *pins.smoke.workloads)))
    plan = Plan.of(options, pins, adding=True)
    without_gpu = plan.without_gpu()
    with Trial(without_gpu, path, reuse=False, installed=bool(options.installed)) as trial:
        reports = [_with_waivers(trial.report(kind), pins) for kind in kinds]
    if options.gpu:
        with Trial(plan, path, reuse=False, installed=bool(options.installed)) as trial:
            reports.append(trial.report(Kind.GPU))
    page = save(reports, folder) if folder else None
    return CheckResult(tuple(reports), overview.of(reports, without_gpu), page)


def _with_waivers(report: Report, pins: Pins) -> Report:
    """The pin set may waive an audit's rule. That a check did not run, the verdict always says."""
    if report.kind != Kind.AUDIT:
        return report
    return replace(report, findings=tuple(waive(report.findings, pins.waivers)))


def _given(options: VerdictOptions, pins: Pins | None) -> Path:
    wheels = alias.leave_out(options.wheel)
    if len(wheels) > 1:
        raise BadInput(f"check takes one wheel, and was given {len(wheels)}", "Name one.")
    if wheels:
        return wheels[0]
    if pins is None or pins.triton.prebuilt is None:
        raise BadInput(
            "give a wheel, NAME==VERSION or --torch 2.N", "See `wheelbuilder check --help`."
        )
    return Path(f"{pins.triton.prebuilt.project}=={pins.triton.version}")


def _shipped_for(version: str, torch: str = "") -> Pins:
    """The set for this torch requirement; or else the one with the nearest Triton.

    Of several, it is that of the newest torch that can be tried.
    """
    major, minor, *_ = (*version_order(version), 0, 0)

    def distance(pins: Pins) -> tuple[int, ...]:
        triton, toolchain = Version(pins.triton.version), Toolchain.of(Cache.default(), pins)
        locked = (cpu_torch.key(toolchain, pins.rocm.torch, each) for each in pins.wheel.pythons)
        apart = (abs(triton.major - major), abs(triton.minor - minor))
        return pins.rocm.torch != torch, *apart, not any(locked)

    newest_first = reversed(lookup.shipped_torches().values())
    chosen = min((pin_sets.load(str(path)) for path in newest_first), key=distance)
    console.say(f"pins: {chosen.name}; give --torch for another")
    return chosen


def _held_to(wheel: Wheel, pins: Pins | None) -> Pins:
    """The pins, with what a wheel says of itself. It need not be one that they would build."""
    record = build_record.of(wheel)
    if pins is None:
        pins = _shipped_for(wheel.name.version, record.torch if record else "")
        if record:
            torch = pins.rocm.torch if record.torch == "torch" else record.torch
            pins = replace(
                pins,
                wheel=replace(pins.wheel, targets=tuple(map(Target, record.targets))),
                rocm=replace(pins.rocm, version=record.rocm, torch=torch),
            )
    claimed = wheel.name.claimed_policy()
    # With no claim, it need only load here. No system older than the toolchain's can be had.
    policy = claimed.name if claimed else f"manylinux_{platform.libc_ver()[1].replace('.', '_')}"
    policy = max(policy, SYSROOT_POLICY, key=version_order)
    return replace(pins, wheel=replace(pins.wheel, policy=policy, max_size_mb=None))
