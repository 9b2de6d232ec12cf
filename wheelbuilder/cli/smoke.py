"""Compile the kernel catalogue and workloads for AMD targets; or, with --gpu, run them.

A wheel's reports are written beside it, where `publish` looks for them.

examples:
  wheelbuilder smoke dist/*.whl
  wheelbuilder smoke dist/*.whl --target gfx942 --kernel dot_bf16
  wheelbuilder smoke dist/*.whl --workload liger --workload my_kernels.py
  wheelbuilder smoke dist/*.whl --gpu --engine podman
  wheelbuilder smoke dist/*.whl --gpu --launcher "srun --gpus=1"
  wheelbuilder smoke --installed .venv/bin/python --gpu
"""

import argparse

from wheelbuilder import api
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, for_each_wheel, lines
from wheelbuilder.reports import cells, findings


def configure(parser: Parser) -> None:
    """Declare the command."""
    parser.add_argument("wheels", metavar="WHEEL", nargs="*")
    parser.add_argument("--installed", metavar="PYTHON", help="test this interpreter's own Triton")
    parser.add_pins(None, "the wheel's own targets, or else torch-2.9's")
    add_plan_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="where to write the reports")
    parser.add_switch("--gpu", "launch the kernels on every visible GPU")
    parser.add_argument(
        "--engine", choices=api.ENGINES, default="host", help="with --gpu: where to run"
    )
    parser.add_argument(
        "--launcher",
        metavar="COMMAND",
        default=(),
        help="with --gpu: start the workers under this scheduler, profiler or emulator",
    )
    parser.add_switch("--allow-cuda", "with --gpu: let a run on NVIDIA GPUs alone exit with 0")
    parser.runs(run)


def add_plan_flags(parser: Parser) -> None:
    """Add the flags that choose kernels and targets, wherever they are compiled."""
    parser.add_list("--target", "T", "a GPU target such as gfx942")
    parser.add_list("--kernel", "K", "one kernel of the catalogue")
    parser.add_list("--workload", "W", "inductor, liger, fla, or a Python script of your own")
    parser.add_argument(
        "--all-configs",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="compile every config of an autotuner; only the first is a waiver",
    )
    add_torch_flag(parser)
    parser.add_argument("--expect", metavar="FILE", help="more expectation rows")
    parser.add_argument(
        "--timeout", metavar="S", type=int, default=300, help="seconds for one kernel"
    )


def add_torch_flag(parser: Parser) -> None:
    """Add `--torch-from` and `--env`."""
    parser.add_list("--env", "NAME", "a variable to pass on to workloads")
    hint = "use this interpreter's torch and other packages, in place of installing them"
    parser.add_argument("--torch-from", metavar="PYTHON", help=hint)


def run(args: Args) -> Printout:
    """Run one tier on each wheel, or on an interpreter."""
    result = api.smoke(
        args.wheels,
        installed=args.installed,
        pins=args.pins,
        targets=args.target,
        kernels=args.kernel,
        workloads=args.workload,
        all_configs=args.all_configs,
        env=args.env,
        expect=args.expect,
        timeout=args.timeout,
        out=args.out,
        gpu=args.gpu,
        torch_from=args.torch_from,
        engine=args.engine,
        launcher=args.launcher,
        allow_cuda=args.allow_cuda,
        progress=to_stderr,
    )
    return for_each_wheel(result, _describe)


def _describe(report: api.Report) -> str:
    findings.annotate(report.findings, report.wheel)
    gaps = sorted({cell.note for cell in report.cells if cell.is_known_gap})
    parts = [report.wheel, cells.render(report.cells), *gaps, findings.render(report.findings)]
    if "launcher" in report.facts:
        parts.append(f"launched under {report.facts['launcher']}")
    if report.cuda_only:
        parts.append("This is a CUDA run. It is no evidence for any AMD target.")
    return lines(*parts, f"{report.kind} {report.verdict}: {findings.tally(report.findings)}")
