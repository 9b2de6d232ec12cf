"""Compile probes, for the known faults and for the sweep."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import machine
from wheelbuilder.base.errors import CouldNotRun
from wheelbuilder.checks import observed
from wheelbuilder.checks.catalogue import WORKER_BYTES
from wheelbuilder.checks.observed import Compiled
from wheelbuilder.checks.trial import Trial
from wheelbuilder.kernels.probes import Probe
from wheelbuilder.pins import Target
from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import KNOWN_GAP, Cell, Status


def compile_each(
    trial: Trial, group: str, places: Sequence[tuple[Probe, Target]]
) -> list[Compiled]:
    """Each probe's result on its target, as the cell `GROUP/NAME`.

    Raises CouldNotRun if Triton does not start, or a probe runs out of time. As a failed compile is
    only a gap, a slow machine would otherwise hide a miscompile.
    """
    tasks = []
    for probe, target in places:
        folder = Path(tempfile.mkdtemp(dir=trial.interpreter.scratch))
        script = folder / f"{probe.name}.py"
        script.write_text(probe.script(target.name, target.wave), encoding="utf-8")
        where = {"target": target.name, "wave": target.wave}
        tasks.append({"script": str(script), "out": str(folder / "out"), **where})
    seconds, at_once = trial.plan.options.timeout, machine.workers(WORKER_BYTES)
    about, answers = trial.interpreter.fork_each("compiling", tasks, seconds, at_once)
    if about.error:
        raise CouldNotRun(f"Triton did not start: {about.error}", "Run `wheelbuilder smoke` on it.")
    results = []
    for (probe, target), task, answer in zip(places, tasks, answers, strict=True):
        if answer.late:
            raise CouldNotRun(f"{group}/{probe.name}: {answer.error}", "Raise --timeout.")
        results.append(observed.compiled(f"{group}/{probe.name}", target, answer, str(task["out"])))
    return results


def cell_of(result: Compiled, gap: str) -> Cell:
    """A probe's cell. One that does not compile harms nobody in silence, and is a known gap."""
    if result.code:
        return replace(
            result.cell, status=Status.NATIVE, observed=Support.NATIVE, expected=Support.NATIVE
        )
    note = f"{KNOWN_GAP}{gap} ({result.cell.note})"
    return replace(
        result.cell, status=Status.UNSUPPORTED, expected=Support.NATIVE, gap=gap, note=note
    )
