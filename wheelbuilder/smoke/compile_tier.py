"""The compile tier: every kernel to an hsaco for every target, judged by its instructions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import machine
from wheelbuilder.pins import Target
from wheelbuilder.pins.expectations import Expectation, Support
from wheelbuilder.reports.cells import KNOWN_GAP, Cell, Status
from wheelbuilder.reports.report import Report
from wheelbuilder.smoke import codeobject, rules, waivers
from wheelbuilder.smoke.codeobject import CodeObject
from wheelbuilder.smoke.expectations import Expectations
from wheelbuilder.smoke.worker.catalogue import FNUZ, KERNELS, OCP, Kernel
from wheelbuilder.smoke.workers import Answer, Interpreter, Json

WORKER_BYTES = 1_500_000_000
_REFUSAL = re.compile(r"not supported|unsupported|has no attribute .dot_scaled|NYI", re.IGNORECASE)
_ARITHMETIC = r"v_(mfma|wmma|(pk_|dual_)?(fma|mac|mad|dot))"


@dataclass(frozen=True)
class Plan:
    """What to test, what to expect, and how long one kernel may take."""

    targets: Sequence[Target]
    expectations: Expectations
    kernels: Sequence[str] = tuple(KERNELS)
    seconds: float = 300


def run(interpreter: Interpreter, plan: Plan, blank: Report) -> Report:
    """Fill in a report that names the wheel."""
    tasks: list[Json] = [
        {
            "kernel": kernel,
            "target": target.name,
            "wave": target.wave,
            "out": f"{interpreter.scratch}/{kernel}-{target.name}",
        }
        for kernel in plan.kernels
        for target in plan.targets
    ]
    at_once = machine.workers(WORKER_BYTES)
    about, answers = interpreter.fork_each("compiling", tasks, plan.seconds, at_once)
    if about.error or "amd" not in about.values["backends"]:
        why = about.error or f"it has no AMD back end, only {about.values['backends']}"
        return replace(blank, findings=(rules.UNUSABLE.found(blank.wheel, why),))
    triton = about.values["triton"]
    cells = tuple(
        judged(_observe(task, answer), plan.expectations.of(task["kernel"], task["target"], triton))
        for task, answer in zip(tasks, answers, strict=True)
    )
    failed = (cell for cell in cells if cell.status == Status.FAILED)
    findings = tuple(rules.KERNEL.found(cell.place, cell.note) for cell in failed)
    report = replace(blank, findings=findings, cells=cells, facts={"triton": triton})
    return waivers.marked(report, plan.expectations)


def judged(cell: Cell, expectation: Expectation) -> Cell:
    """The cell with its status: what was observed, or `failed` if that is less than expected."""
    observed, expected = Support(cell.observed), expectation.status or Support.NATIVE
    cell = replace(cell, expected=expected)
    if observed.is_below(expected):
        found = ", ".join(cell.matrix or cell.conversions) or "no matrix or conversion instruction"
        note = f"expected {expected}, but it is {observed}: {cell.note or found}"
        return replace(cell, status=Status.FAILED, note=note)
    if observed == expected and expectation.gap:
        cell = replace(cell, note=KNOWN_GAP + expectation.gap)
    return replace(cell, status=Status(observed) if observed.compiles else Status.UNSUPPORTED)


def failure(answer: Answer) -> tuple[Support, str]:
    """Whether a worker's error is an honest `unsupported` or a `broken` compiler, and why."""
    diagnostics = [
        line.partition(marker)[2]
        for marker in ("error: ", "Assertion ")
        for line in answer.output
        if marker in line
    ]
    # MLIR's closing line says only that a pass failed, so any other is preferred.
    diagnostics.sort(key=lambda line: line.startswith("Failures have been detected"))
    why = "; ".join([*diagnostics[:1], answer.error])
    return Support.UNSUPPORTED if _REFUSAL.search(why) else Support.BROKEN, why


def _observe(task: Json, answer: Answer) -> Cell:
    cell = Cell(task["kernel"], task["target"], Status.FAILED, observed=Support.BROKEN)
    if answer.error:
        observed, why = failure(answer)
        return replace(cell, observed=observed, note=why)
    result = answer.values
    if "ptx" in result["stages"] or not {"hsaco", "amdgcn", "llir"} <= set(result["stages"]):
        return replace(cell, note=f"the compiler made {', '.join(result['stages'])}, not an hsaco")
    hsaco, assembly, llir = (
        Path(f"{task['out']}.{s}").read_bytes() for s in ("hsaco", "amdgcn", "llir")
    )
    try:
        code = codeobject.read(hsaco, assembly.decode())
    except ValueError as error:
        return replace(cell, note=str(error))
    kernel = KERNELS[cell.kernel]
    fault = _fault(kernel, Target(cell.target), code, llir.decode())
    working = Support.NATIVE if code.has(kernel.native) else Support.EMULATED
    return replace(
        cell,
        observed=Support.BROKEN if fault else working,
        note=fault,
        matrix=code.count(("v_mfma", "v_wmma", "v_smfmac")),
        conversions=code.count(("v_cvt",)),
        metrics={**code.metrics, "lds": result["lds"], "seconds": answer.seconds},
    )


def _fault(kernel: Kernel, target: Target, code: CodeObject, llir: str) -> str:
    """Why this code cannot be right, whatever is expected of its speed."""
    if (code.target, code.metrics["wave"]) != (target.name, target.wave):
        return f"the code object is for {code.target} with waves of {code.metrics['wave']}"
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
