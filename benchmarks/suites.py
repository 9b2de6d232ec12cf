"""What a team's own suite costs, and what `check` does."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import source_of, triton
from benchmarks.measure import WHEELBUILDER, Row, measure, ratio
from wheelbuilder.reports import report

FEW, MANY = 30, 300


def suite(scratch: Path) -> Iterator[Row]:
    """Liger Kernel's own tests, unedited, with every config of each autotuner."""
    in_project = ["env", f"--chdir={source_of('liger-kernel==0.8.7')}"]
    smoke = [*in_project, *WHEELBUILDER, "smoke", str(triton("3.5.1")), f"--out={scratch}"]
    smoke += ["--kernel=dot_bf16", "--target=gfx942", "--with=transformers"]
    smoke += ["--workload=pytest test/transformers"]
    # Some of its kernels really need more LDS than gfx942 has. The first run fills the cache.
    _, few, many = (measure([*smoke, f"--max-tests={n}"], 1, exits=(0, 1)) for n in (1, FEW, MANY))
    yield ratio(f"Liger's suite, {MANY} tests / {FEW}", many, few, "<= 11")

    cells = report.load(next(scratch.glob("*.smoke.json"))).cells
    compiling = sum(cell.metrics.get("seconds", 0) for cell in cells if not cell.is_program)
    detail = f"{compiling:.0f} of {many.cpu_seconds:.0f} CPU-s are compiling"
    share = 1 - compiling / many.cpu_seconds
    yield Row("Liger's suite, all but compiling / all", detail, share, "<= 0.333")


def check(scratch: Path) -> Iterator[Row]:
    """With downloads cached. It keeps no result, and finds a miscompile."""
    command = [*WHEELBUILDER, "check", "--torch=2.13", "--target=gfx942", f"--out={scratch}"]
    measure(command, 1, exits=(1,))
    run = measure(command, 1, exits=(1,))
    yield Row("check --torch 2.13, CPU-s", f"{run.seconds:.0f} s", run.cpu_seconds, "<= 45")
