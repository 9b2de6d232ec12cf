"""`smoke`."""

from dataclasses import dataclass
from pathlib import Path

from wheelbuilder import pins as pin_sets
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts
from wheelbuilder.api._result import running
from wheelbuilder.api._wheels import WheelsResult
from wheelbuilder.base import toml_schema
from wheelbuilder.base.console import Progress
from wheelbuilder.base.errors import BadInput
from wheelbuilder.pins import values
from wheelbuilder.pipeline.smoke import GpuOptions
from wheelbuilder.pipeline.smoke_run import KernelChoice, SmokeRun
from wheelbuilder.records import alias
from wheelbuilder.sandbox import ENGINES
from wheelbuilder.smoke.plan import DEFAULT_SECONDS
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.toolchain import pythons


@dataclass(frozen=True)
class SmokeResult(WheelsResult):
    """A report for each wheel, in the order given; or one for the installed Triton."""


def smoke(
    wheels: Paths = (),
    *,
    installed: StrPath | None = None,
    pins: StrPath | None = None,
    targets: Texts = (),
    kernels: Texts = (),
    workloads: Paths = (),
    all_configs: bool = True,
    env: Texts = (),
    expect: StrPath | None = None,
    timeout: int = DEFAULT_SECONDS,
    out: StrPath | None = None,
    gpu: bool = False,
    torch_from: StrPath | None = None,
    engine: str = "host",
    launcher: Texts = (),
    allow_cuda: bool = False,
    progress: Progress | None = None,
) -> SmokeResult:
    """Compile the kernel catalogue for AMD targets, with no GPU; or, with `gpu`, run it."""
    with running(progress):
        paths = alias.leave_out(arguments.paths("WHEEL", wheels))
        choice = kernel_choice(
            targets, kernels, workloads, all_configs, env, torch_from, expect, timeout
        )
        engine = arguments.text("--engine", engine, toml_schema.one_of(ENGINES))
        launch_with = arguments.command_line("--launcher", launcher)
        if bool(paths) == bool(installed):
            raise BadInput(
                "give either a wheel or --installed PYTHON", "See `wheelbuilder smoke --help`."
            )
        if installed and (engine != "host" or torch_from):
            raise BadInput(
                "--installed tests an interpreter as it is", "Drop --engine and --torch-from."
            )
        if launch_with and (engine != "host" or not gpu):
            raise BadInput(
                "--launcher starts GPU workers outside any sandbox", "Add --gpu, and drop --engine."
            )

        gpu_options = None
        if gpu:
            gpu_options = GpuOptions(engine, allow_cuda, launch_with)
        else:
            for_gpu = {"--engine": engine != "host", "--allow-cuda": allow_cuda}
            arguments.refuse_unused("without --gpu", "Add --gpu, or leave that out.", for_gpu)
        run = SmokeRun(
            choice,
            pins=pin_sets.load(arguments.location("--pins", pins)) if pins else None,
            gpu=gpu_options,
            out=arguments.optional_path("--out", out),
        )
        if installed:
            return SmokeResult.of([run.on_installed(_python("--installed", installed))])
        return SmokeResult.of_each(paths, run.wheel_tester())


def kernel_choice(
    targets: Texts,
    kernels: Texts,
    workloads: Paths,
    all_configs: bool,
    env: Texts,
    torch_from: StrPath | None,
    expect: StrPath | None,
    timeout: int,
) -> KernelChoice:
    """The arguments that choose kernels and targets, wherever they are compiled."""
    named = [
        arguments.location("--workload", given)
        for given in arguments.several("--workload", workloads)
    ]
    return KernelChoice(
        workloads=arguments.texts("--workload", named, values.workload),
        all_configs=all_configs,
        env=arguments.variables("--env", env),
        torch_from=_python("--torch-from", torch_from) if torch_from else None,
        targets=arguments.texts("--target", targets, values.target),
        kernels=arguments.texts("--kernel", kernels, toml_schema.one_of(KERNELS)),
        expect=arguments.optional_path("--expect", expect),
        seconds=arguments.count("--timeout", timeout),
    )


def _python(flag: str, given: StrPath) -> Path:
    return pythons.named(arguments.location(flag, given))
