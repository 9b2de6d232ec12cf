"""`smoke`."""

import errno
from pathlib import Path

from wheelbuilder import options as declare
from wheelbuilder import pins as pin_sets
from wheelbuilder.api._result import WheelsResult, command
from wheelbuilder.base import console, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.checks.options import CheckOptions, GpuOptions, interpreter
from wheelbuilder.checks.plan import Plan
from wheelbuilder.checks.trial import Trial
from wheelbuilder.options import MaybeLocation, MaybePath, Paths, argument, option, refuse
from wheelbuilder.pins.option import pins_option
from wheelbuilder.records import alias, build_record
from wheelbuilder.reports.kinds import Kind
from wheelbuilder.reports.report import Outcome, Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.wheel.archive import open_wheel


class SmokeOptions(GpuOptions, CheckOptions):
    wheels: Paths = argument("WHEEL", convert=declare.path, kw_only=False, many=True, default=())
    installed: MaybePath = option(
        "--installed PYTHON", "test this Python's own Triton", interpreter
    )
    pins: MaybeLocation = pins_option("the wheel's own targets, or else torch-2.9's")
    out: MaybePath = option("--out DIR", "where to write the reports", declare.path)


class SmokeResult(WheelsResult):
    """A report for each wheel, in the order given; or one for the installed Triton."""


@command(SmokeOptions)
def smoke(options: SmokeOptions) -> SmokeResult:
    """Compile the kernel catalogue for AMD targets, with no GPU; or, with `gpu`, run it."""
    wheels = alias.leave_out(options.wheels)
    if bool(wheels) == bool(options.installed):
        raise BadInput(
            "give either a wheel or --installed PYTHON", "See `wheelbuilder smoke --help`."
        )
    if options.installed:
        refuse(options.given("engine", "torch_from"), "as --installed tests a Python as it is")
    if not options.gpu:
        for_gpu = options.given("engine", "launcher", "allow_cuda")
        refuse(for_gpu, "without --gpu", "Add --gpu, or leave that out.")
    if options.launcher:
        refuse(options.given("engine"), "with --launcher, which starts workers outside any sandbox")

    pins = pin_sets.load(options.pins) if options.pins else None
    plan = Plan.of(options, pins)  # a mistake in the options is no wheel's fault
    if options.installed:
        return SmokeResult.of([_tested(plan, options.installed, options)])

    def test(path: Path) -> Report:
        with open_wheel(path) as wheel:
            record = build_record.of(wheel)
        return _tested(Plan.of(options, pins, record), path, options)

    return SmokeResult.of_each(wheels, test)


def _tested(plan: Plan, path: Path, options: SmokeOptions) -> Report:
    """Run one tier. Its report is stored in `out`, or else beside the wheel if there is one."""
    plan.warn_of_idle_options()
    with Trial(plan, path, reuse=False, installed=bool(options.installed)) as trial:
        report = trial.report(Kind.GPU if options.gpu else Kind.SMOKE)
    folder = options.out or (None if options.installed else path.parent)
    # A run that tested nothing must not stand beside the results of one that did.
    is_evidence = report.cells or report.verdict == Outcome.FAILED
    if folder and (is_evidence or options.installed):
        _store(EvidenceStore(folder, report.wheel), report)
    return report


def _store(store: EvidenceStore, report: Report) -> None:
    """A wheel may lie on a read-only share, and its results are still worth returning."""
    try:
        store.record(report)
        store.write_pages(report.sha256)
        for run, output in report.outputs.items():
            if output and not report.ok:
                console.say(text.one_line(f"the output of {run} is in {store.output_of(run)}"))
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        console.warn(f"the reports were not saved ({error.strerror}); choose a folder with --out")
