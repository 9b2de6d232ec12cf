"""Compile the kernel catalogue for AMD targets, with no GPU; or, with --gpu, run it.

A wheel's reports are written beside it, where `publish` looks for them.

examples:
  wheelbuilder smoke dist/*.whl
  wheelbuilder smoke dist/*.whl --target gfx942 --kernel dot_bf16
  wheelbuilder smoke dist/*.whl --gpu --engine podman
  wheelbuilder smoke dist/*.whl --gpu --launcher "srun --gpus=1"
  wheelbuilder smoke --installed .venv/bin/python --gpu
"""

import argparse
import errno
import shlex
from dataclasses import replace
from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console, toml_schema
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput
from wheelbuilder.cli.common import Args, Outcome, Parser, checked, lines, positive, reported
from wheelbuilder.pins import Pins, Target, values
from wheelbuilder.pipeline.smoke import GpuOptions, Smoker, rocm_of
from wheelbuilder.records import build_record
from wheelbuilder.reports import cells, findings
from wheelbuilder.reports.report import Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.sandbox import ENGINES
from wheelbuilder.smoke import expectations
from wheelbuilder.smoke.compile_tier import Plan
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.toolchain import pythons
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel.archive import open_wheel


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", type=Path, nargs="*")
    parser.add_argument("--installed", metavar="PYTHON", help="test this interpreter's own Triton")
    parser.add_pins(None, "the wheel's own targets, or else torch-2.9's")
    add_plan_flags(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to write the reports")
    parser.add_switch("--gpu", "launch the kernels on every visible GPU")
    parser.add_argument("--torch-from", metavar="PYTHON", help="with --gpu: use this one's torch")
    parser.add_argument(
        "--engine", choices=ENGINES, default="host", help="with --gpu: where to run"
    )
    parser.add_argument(
        "--launcher",
        metavar="COMMAND",
        type=_command,
        default=(),
        help="with --gpu: start the workers under this scheduler, profiler or emulator",
    )
    parser.add_switch("--allow-cuda", "with --gpu: let a run on NVIDIA GPUs alone exit with 0")
    parser.runs(run)


def add_plan_flags(parser: Parser) -> None:
    """Add the flags that choose kernels and targets, wherever they are compiled."""
    parser.add_list("--target", "T", "a GPU target such as gfx942", checked(values.target))
    parser.add_list(
        "--kernel", "K", "one kernel of the catalogue", checked(toml_schema.one_of(KERNELS))
    )
    parser.add_argument("--expect", metavar="FILE", type=Path, help="more expectation rows")
    parser.add_argument(
        "--timeout", metavar="S", type=positive, default=300, help="seconds for one kernel"
    )


def smoker_for(args: Args, pins: Pins) -> Smoker:
    """What those flags ask for."""
    plan = Plan(
        targets=[Target(name) for name in dict.fromkeys(args.target)] or pins.wheel.targets,
        expectations=expectations.load(args.expect, pins),
        kernels=list(dict.fromkeys(args.kernel or KERNELS)),
        seconds=args.timeout,
    )
    return Smoker(pins, Toolchain.of(Cache.default(), pins), plan)


def run(args: Args) -> Outcome:
    """Run one tier on each wheel, or on an interpreter."""
    if bool(args.wheels) == bool(args.installed):
        raise BadInput(
            "give either a wheel or --installed PYTHON", "See `wheelbuilder smoke --help`."
        )
    if args.installed and (args.engine != "host" or args.torch_from):
        raise BadInput(
            "--installed tests an interpreter as it is", "Drop --engine and --torch-from."
        )
    if args.launcher and (args.engine != "host" or not args.gpu):
        raise BadInput(
            "--launcher starts GPU workers outside any sandbox", "Add --gpu, and drop --engine."
        )
    smoker = smoker_for(args, pin_sets.load(args.pins or pin_sets.DEFAULT))
    gpu = None
    if args.gpu:
        lender = pythons.named(args.torch_from) if args.torch_from else None
        gpu = GpuOptions(args.engine, lender, args.allow_cuda, args.launcher)
        # A machine answers for the GPUs that it has, unless told which it must have.
        smoker = smoker if args.target else _with_targets(smoker, ())
    if args.installed:
        reports = [smoker.installed(pythons.named(args.installed), gpu)]
        if args.out:
            _store(args.out, reports[0])
    else:
        reports = [_test_wheel(args, smoker, path, gpu) for path in args.wheels]
    return reported(reports, describe)


def describe(report: Report) -> str:
    """A smoke report for people, annotated in Actions as well."""
    findings.annotate(report.findings, report.wheel)
    gaps = sorted({c.note for c in report.cells if c.is_known_gap})
    return lines(
        report.wheel,
        cells.render(report.cells),
        *gaps,
        findings.render(report.findings),
        f"launched under {report.facts['launcher']}" if "launcher" in report.facts else "",
        "This is a CUDA run. It is no evidence for any AMD target." * report.cuda_only,
        f"{report.kind} {report.verdict}: {findings.tally(report.findings)}",
    )


def _test_wheel(args: Args, smoker: Smoker, path: Path, gpu: GpuOptions | None) -> Report:
    with open_wheel(path) as wheel:
        record = build_record.of(wheel)
    if record and not (args.target or args.pins or gpu):
        smoker = _with_targets(smoker, record.targets)
    if record and not args.pins:
        smoker = replace(smoker, pins=replace(smoker.pins, rocm=rocm_of(record)))
    report = smoker.launch_wheel(path, gpu) if gpu else smoker.compile_wheel(path)
    try:
        # A run that tested nothing must not stand beside the results of one that did.
        if report.cells or report.verdict == "failed":
            _store(args.out or path.parent, report)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        console.warn(f"the reports were not saved ({error.strerror}); choose a folder with --out")
    return report


def _store(folder: Path, report: Report) -> None:
    store = EvidenceStore(folder, report.wheel)
    store.record(report)
    store.write_pages(report.sha256)


def _with_targets(smoker: Smoker, names: tuple[str, ...]) -> Smoker:
    return replace(smoker, plan=replace(smoker.plan, targets=[Target(name) for name in names]))


def _command(value: str) -> tuple[str, ...]:
    """An argument type for a command line, split as a shell would split it."""
    try:
        return tuple(shlex.split(value))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"it is not a command line: {error}") from error
