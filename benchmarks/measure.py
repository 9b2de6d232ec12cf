"""Time commands, each in a process of its own."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Argv = Sequence[str | Path]
WHEELBUILDER = (sys.executable, "-m", "wheelbuilder")
AUDITWHEEL = (sys.executable, "-m", "auditwheel")


@dataclass(frozen=True)
class Measured:
    """Median wall and CPU time, and the largest peak of resident memory."""

    seconds: float
    megabytes: float
    cpu_seconds: float


@dataclass(frozen=True)
class Row:
    """A figure beside its target."""

    what: str
    detail: str
    value: float
    target: str

    @property
    def holds(self) -> bool:
        """Whether the figure meets its target, which reads `>= 25` or `<= 1.6`."""
        sign, limit = self.target.split()
        return self.value >= float(limit) if sign == ">=" else self.value <= float(limit)


def measure(
    argv: Argv, runs: int, exits: Sequence[int] = (0,), before: Callable[[], object] = bool
) -> Measured:
    """Run a command several times. A run that exits otherwise than expected is no measurement."""
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    measured = []
    for _ in range(runs):
        before()
        os.sync()
        start = time.perf_counter()
        child = subprocess.Popen(
            argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
        measured.append(Measured(seconds, megabytes, usage.ru_utime + usage.ru_stime))
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in exits:
            sys.exit(f"{' '.join(map(str, argv))} exited with {child.returncode}")
    return _typical(measured)


def in_turns(
    first: Callable[[], Measured], second: Callable[[], Measured], runs: int
) -> tuple[Measured, Measured]:
    """Take two measurements by turns, so that a machine whose speed drifts favours neither."""
    firsts, seconds = zip(*((first(), second()) for _ in range(runs)), strict=True)
    return _typical(firsts), _typical(seconds)


def _typical(runs: Sequence[Measured]) -> Measured:
    return Measured(
        statistics.median(run.seconds for run in runs),
        max(run.megabytes for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
    )


def ratio(what: str, top: Measured, bottom: Measured, target: str) -> Row:
    """One time over another."""
    return Row(
        what, f"{top.seconds:.2f} s / {bottom.seconds:.2f} s", top.seconds / bottom.seconds, target
    )
