"""Run a workload, and make a cell of each kernel that it compiled and one of the program itself."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import machine
from wheelbuilder.pins import Target
from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import PROGRAM, Cell, Status
from wheelbuilder.smoke import observed, rules
from wheelbuilder.smoke.observed import Compiled, Observed
from wheelbuilder.smoke.plan import Plan
from wheelbuilder.smoke.worker import answers as protocol
from wheelbuilder.smoke.workers import Answer, Interpreter, Json
from wheelbuilder.smoke.workloads import Workload

# torch and Inductor, and a compiler in a fork of them.
WORKER_BYTES = 2_500_000_000
_NO_CUDA = "Torch not compiled with CUDA"
_USE_THE_DRIVERS_DEVICE = (
    "; put its tensors on triton.runtime.driver.active.get_active_torch_device()"
)


@dataclass(frozen=True)
class Program:
    """A workload that is ready to run: `packages` has what it imports besides torch and Triton."""

    workload: Workload
    packages: Sequence[Path]
    interpreter: Interpreter
    plan: Plan

    def observe(self, rocm: str, wheel: str) -> Observed:
        """Run it under the stand-in driver, once for each target."""
        tasks = [self.task(gpu=stand_in_for(target)) for target in self.plan.targets]
        about, answers = self.pretend(tasks, hip=rocm)
        if about.error:
            return Observed(findings=(rules.UNUSABLE.found(wheel, about.error),))

        cells: list[Cell] = []
        listings, timed_out = {}, any(answer.late for answer in answers)
        for target, task, answer in zip(self.plan.targets, tasks, answers, strict=True):
            own = []
            for name, entry in journal(task).items():
                compile_answer = self.interpreter.answer_in(
                    Path(task["out"]), entry["label"], self.plan.seconds
                )
                if compile_answer is None:
                    continue  # the program ended under it, and its own cell says so
                out = f"{task['out']}/{entry['label']}"
                result = observed.compiled(self._named(name), target, compile_answer, out)
                own.append(_kernel_cell(result, compile_answer, entry))
                timed_out |= compile_answer.late
                if result.code:
                    listings[result.cell.place] = result.code.listing
            cells += [self._program_cell(target, answer, own), *own]
        sources = {file for answer in answers for file in answer.values.get("sources", ())}
        return Observed(tuple(cells), (), about.values, listings, tuple(sorted(sources)), timed_out)

    def pretend(self, tasks: Sequence[Json], hip: str | None) -> tuple[Answer, list[Answer]]:
        """Do stand-in tasks side by side. With `hip`, torch says that it is that ROCm's build."""
        interpreter = self._interpreter()
        if hip:
            # A lent torch may see this machine's GPUs, which must not sway the result.
            hidden = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1")
            interpreter = replace(interpreter, env={**interpreter.env, **hidden})
        # Importing Inductor asks for the GPUs, and a process that has found one cannot be forked.
        preload = bool(hip) and self.workload.preloads_inductor
        return interpreter.fork_each(
            "workload",
            tasks,
            self.plan.seconds,
            machine.workers(WORKER_BYTES),
            needs=("torch",),
            settings={"hip": hip, "preload_inductor": preload},
        )

    def launch(self, blank: Cell, device: int) -> list[Cell]:
        """Run it for real on a GPU, where it checks its own values."""
        task = self.task(device=device)
        (answer,) = self._interpreter().run_in_turn(
            "workload", [task], self.plan.seconds, ["torch"]
        )
        why = _why_it_failed(answer, [])
        program = replace(blank, kernel=self._named(PROGRAM), status=Status.PASSED)
        if why:
            # Its checks are of whole results, so no one kernel can be called right or wrong.
            return [replace(program, status=Status.FAILED, observed=Support.BROKEN, note=why)]
        used = (name for name, entry in journal(task).items() if not entry.get("passed_over"))
        return [program, *(replace(program, kernel=self._named(name)) for name in used)]

    def task(self, **where: object) -> Json:
        """A worker's task: for a stand-in `gpu`, or for a real `device`."""
        return {
            **where,
            "script": str(self.workload.script),
            "packages": list(map(str, self.packages)),
            "cwd": str(Path.cwd()),
            "out": tempfile.mkdtemp(dir=self.interpreter.scratch),
            "seconds": self.plan.seconds,
            "all_configs": self.plan.all_configs,
        }

    def _interpreter(self) -> Interpreter:
        visible = (*self.interpreter.inputs, self.workload.script.parent, *self.packages)
        return replace(self.interpreter, inputs=visible)

    def _named(self, kernel: str) -> str:
        return f"{self.workload.name}/{kernel}"

    def _program_cell(self, target: Target, answer: Answer, kernels: Sequence[Cell]) -> Cell:
        why = _why_it_failed(answer, kernels)
        return Cell(
            self._named(PROGRAM),
            target.name,
            Status.FAILED,
            observed=Support.BROKEN if why else Support.NATIVE,
            note=why,
            metrics={}
            if why
            else {"launches": answer.values["launches"], "seconds": answer.seconds},
        )


def stand_in_for(target: Target) -> Json:
    """What the stand-in driver says of its GPU."""
    return {
        "backend": "hip",
        "arch": target.name,
        "wave": target.wave,
        "lds": target.lds_bytes,
        "compute_units": target.compute_units,
    }


def journal(task: Json) -> dict[str, Json]:
    """What a task's worker noted of each kernel, by its name, in the program's order."""
    path = Path(task["out"], protocol.JOURNAL)
    # The last line is empty, or was cut short by the program's end.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    entries: dict[str, Json] = {}
    for facts in map(json.loads, lines):
        entries.setdefault(facts["name"], {}).update(facts)
    return entries


def _kernel_cell(result: Compiled, answer: Answer, entry: Json) -> Cell:
    """A kernel that multiplies matrices with no matrix instruction is emulated."""
    cell = result.cell
    if "too_large" in entry:
        why = entry["too_large"].replace("shared memory", "LDS (shared memory)")
        cell = replace(cell, observed=Support.UNSUPPORTED, note=why)
    elif result.code:
        emulated = answer.values["multiplies"] and not cell.matrix
        return replace(cell, observed=Support.EMULATED if emulated else Support.NATIVE)
    if entry.get("passed_over"):
        return replace(cell, status=Status.UNSUPPORTED, note=f"a config passed over: {cell.note}")
    return replace(cell, note=f"{cell.note} (at {entry['line']})") if entry["line"] else cell


def _why_it_failed(answer: Answer, kernels: Sequence[Cell]) -> str:
    """Empty if the program ran to its end and tested something."""
    why: str = answer.error or answer.values["error"]
    if _NO_CUDA in why:
        return why + _USE_THE_DRIVERS_DEVICE
    # A kernel that could not be launched has a finding of its own.
    tried = any(
        not Support(cell.observed).compiles and cell.status == Status.FAILED for cell in kernels
    )
    if not (why or tried or answer.values["launches"]):
        return "it launched no Triton kernel, so it proves nothing"
    return why
