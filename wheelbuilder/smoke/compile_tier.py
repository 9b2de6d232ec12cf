"""The compile tier: every kernel of the catalogue to an hsaco for every target."""

import re
from dataclasses import replace

from wheelbuilder.base import machine
from wheelbuilder.pins import Target
from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import Cell
from wheelbuilder.smoke import observed, rules
from wheelbuilder.smoke.codeobject import CodeObject
from wheelbuilder.smoke.observed import Compiled, Observed
from wheelbuilder.smoke.plan import Plan
from wheelbuilder.smoke.worker.catalogue import FNUZ, KERNELS, OCP, Kernel
from wheelbuilder.smoke.workers import Interpreter, Json

WORKER_BYTES = 1_500_000_000
_ARITHMETIC = r"v_(mfma|wmma|(pk_|dual_)?(fma|mac|mad|dot))"


def observe(interpreter: Interpreter, plan: Plan, wheel: str) -> Observed:
    """Compile the plan's kernels."""
    places = [(kernel, target) for kernel in plan.kernels for target in plan.targets]
    tasks: list[Json] = [
        {
            "kernel": kernel,
            "target": target.name,
            "wave": target.wave,
            "out": f"{interpreter.scratch}/{kernel}-{target.name}",
        }
        for kernel, target in places
    ]
    at_once = machine.workers(WORKER_BYTES)
    about, answers = interpreter.fork_each("compiling", tasks, plan.seconds, at_once)
    if about.error or "amd" not in about.values["backends"]:
        why = about.error or f"it has no AMD back end, only {about.values['backends']}"
        return Observed(findings=(rules.UNUSABLE.found(wheel, why),))

    results = [
        observed.compiled(kernel, target, answer, task["out"])
        for (kernel, target), task, answer in zip(places, tasks, answers, strict=True)
    ]
    return Observed(
        cells=tuple(map(_cell, results)),
        facts={"triton": about.values["triton"]},
        listings={result.cell.place: result.code.listing for result in results if result.code},
        timed_out=any(answer.late for answer in answers),
    )


def _cell(result: Compiled) -> Cell:
    """Native, if the code has the instruction that does this kernel's work in hardware."""
    cell, code = result.cell, result.code
    if code is None:
        return cell
    kernel = KERNELS[cell.kernel]
    if fault := _fault(kernel, Target(cell.target), code, result.llir):
        return replace(cell, note=fault)
    return replace(cell, observed=Support.NATIVE if code.has(kernel.native) else Support.EMULATED)


def _fault(kernel: Kernel, target: Target, code: CodeObject, llir: str) -> str:
    """Why this code cannot be right, whatever is expected of its speed."""
    if kernel.multiplies and not code.has(_ARITHMETIC):
        return "the code has no multiplication"
    # gfx94x reads fp8 bytes as FNUZ and later GPUs as OCP, under the same instruction names.
    foreign = OCP if target.name.startswith("gfx94") else FNUZ
    if kernel.types[0] in foreign and kernel.multiplies and code.has(kernel.native):
        return f"it feeds {kernel.types[0]} to hardware that reads the other fp8 format"
    waves = kernel.options.get("waves_per_eu")
    if waves and not re.search(rf'"amdgpu-waves-per-eu"="{waves}\b', llir):
        return "waves_per_eu did not reach the LLVM IR"
    if waves and code.metrics.get("occupancy", 0) < waves:
        return f"its occupancy is below waves_per_eu={waves}"
    return ""
