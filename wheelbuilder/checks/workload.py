"""Run a workload, and make a cell of each kernel that it compiled and one of the program itself."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import cache, console, machine, text, variables
from wheelbuilder.base.code_key import code_key
from wheelbuilder.checks import observed, rules, verdicts
from wheelbuilder.checks.observed import Compiled
from wheelbuilder.checks.plan import Plan
from wheelbuilder.checks.trial import Checked, Trial
from wheelbuilder.isolation import cpu_torch, environment, packages
from wheelbuilder.isolation.interpreter import Answer, Interpreter, Json, shortened
from wheelbuilder.kernels.workloads import Workload
from wheelbuilder.pins import Target
from wheelbuilder.pins.expectations import Support
from wheelbuilder.reports.cells import PROGRAM, Cell, Script, Status
from wheelbuilder.reports.findings import Finding
from wheelbuilder.reports.kinds import Kind
from wheelbuilder.reports.merge import merge
from wheelbuilder.reports.report import Report
from wheelbuilder.worker.journal import Journal

# torch and Inductor, and a compiler in a fork of them.
WORKER_BYTES = 2_500_000_000
_NO_CUDA = "Torch not compiled with CUDA"
_USE_THE_DRIVERS_DEVICE = (
    "; put its tensors on triton.runtime.driver.active.get_active_torch_device()"
)


def run(trial: Trial) -> Checked:
    """Run each of the plan's workloads under the stand-in driver."""
    plan, blank = trial.plan, trial.blank(Kind.SMOKE)
    if not plan.workloads:
        return Checked(blank)
    if not environment.has_torch(trial.interpreter.python):
        findings = tuple(_not_run(trial, workload) for workload in plan.workloads)
        return Checked(replace(blank, findings=findings))
    parts = []
    for workload in plan.workloads:
        program = Program.of(workload, trial.interpreter, plan)
        program = replace(program, stages=_stages_folder(trial), reuse=trial.reuse)
        with console.step(f"Run {workload.name} for {text.plural(len(plan.targets), 'target')}"):
            parts.append(program.compile(blank))
    return Checked(
        merge(part.report for part in parts)[Kind.SMOKE],
        {place: code for part in parts for place, code in part.listings.items()},
        any(part.timed_out for part in parts),
    )


def depends_on(trial: Trial) -> object | None:
    """A script of the user's may read anything, and a lent torch or a variable may change."""
    plan, options = trial.plan, trial.plan.options
    if not plan.workloads:
        return ()
    if options.torch_from or options.env or not all(each.lock for each in plan.workloads):
        return None
    python = environment.python_for(trial.wheel, None)
    rocm = plan.pins.rocm
    torch = (rocm.version, rocm.torch, python, cpu_torch.key(plan.toolchain, rocm.torch, python))
    return plan.workloads, options.all_configs, torch, plan.for_compiling


def _stages_folder(trial: Trial) -> Path | None:
    """Where this wheel's compiled kernels are kept. Nothing names an installed Triton's bytes."""
    if trial.installed:
        return None
    key = cache.key(trial.sha256, variables.for_compilers(), code_key("wheelbuilder.worker"))
    return trial.plan.toolchain.cache.folder("cells", key)


def _not_run(trial: Trial, workload: Workload) -> Finding:
    if trial.plan.options.torch_from or trial.installed:
        why = "that interpreter has no torch"
    else:
        why = f"no CPU build of {trial.plan.pins.rocm.public_torch} is locked for this Python"
    message = f"{workload.name} was not run: {why}"
    return rules.WORKLOAD_NOT_RUN.found(trial.name, message, workload=workload.name)


@dataclass(frozen=True)
class Program:
    """A workload that is ready to run: `folders` have what it imports besides torch and Triton."""

    workload: Workload
    folders: Sequence[Path]
    interpreter: Interpreter
    plan: Plan
    stages: Path | None = None
    """Where this wheel's compiled kernels are kept. With `reuse`, they are taken from there."""
    reuse: bool = False

    @classmethod
    def of(cls, workload: Workload, interpreter: Interpreter, plan: Plan) -> "Program":
        """The workload, with its packages installed. Raises CouldNotRun."""
        store, mirrors = plan.toolchain.cache, plan.pins.mirrors
        return cls(
            workload, packages.folders_for(workload, interpreter, store, mirrors), interpreter, plan
        )

    def compile(self, blank: Report) -> Checked:
        """Run it under the stand-in driver, once for each target."""
        tasks = [self.task(gpu=stand_in_for(target)) for target in self.plan.targets]
        about, answers = self.pretend(tasks, hip=self.plan.pins.rocm.version)
        if about.error:
            unusable = rules.UNUSABLE.found(blank.wheel, about.error)
            return Checked(replace(blank, findings=(unusable,)))

        cells: list[Cell] = []
        listings, tried = {}, []
        findings: list[Finding] = []
        for target, task, answer in zip(self.plan.targets, tasks, answers, strict=True):
            own, why = [], _error_of(answer)
            for name, entry in kernels_of(task).items():
                folder, label = Path(task["out"]), entry["kernel"]
                compiled = self.interpreter.answer_in(folder, label, self.plan.options.timeout)
                if compiled is None:
                    why = why or f"it ended while {name} was being compiled"
                    continue
                tried.append((target.name, compiled))
                result = observed.compiled(self._named(name), target, compiled, f"{folder}/{label}")
                own.append(_kernel_cell(result, compiled, entry))
                findings += result.miscompiles()
                if result.code:
                    listings[result.cell.place] = result.code.listing
            program = self._program_cell(target, task, why or _why_idle(task, own), answer.seconds)
            cells += [program, *own]
        facts = {**blank.facts, **about.values}
        seen = replace(
            blank, findings=(*findings, *self.waivers(cells)), cells=tuple(cells), facts=facts
        )
        report = verdicts.of_compiled(seen, self.plan, observed.unknown_targets(tried))
        is_late = any(answer.late for answer in (*answers, *(answer for _, answer in tried)))
        return Checked(report, listings, is_late)

    def waivers(self, cells: Iterable[Cell]) -> tuple[Finding, ...]:
        """For each of its runs, that the configs after an autotuner's first were not seen."""
        if self.plan.options.all_configs:
            return ()
        message = "only the first config of each autotuner was compiled"
        return tuple(
            rules.FIRST_CONFIG_ONLY.found(cell.place, message).waived("--no-all-configs was given")
            for cell in cells
            if cell.is_program
        )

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
            [{**task, "hip": hip} for task in tasks],
            self.plan.options.timeout,
            machine.workers(WORKER_BYTES),
            needs=("torch",),
            settings={"hip": hip, "preload_inductor": preload},
        )

    def launch(self, blank: Cell, device: int) -> list[Cell]:
        """Run it for real on a GPU, where it checks its own values."""
        task = self.task(device=device)
        (answer,) = self._interpreter().run_in_turn(
            "workload", [task], self.plan.options.timeout, ["torch"]
        )
        why = _error_of(answer) or _why_idle(task, [])
        passed = replace(blank, status=Status.PASSED)
        program = replace(passed, kernel=self._named(PROGRAM), script=self._script(task))
        if why:
            # Its checks are of whole results, so no one kernel can be called right or wrong.
            return [replace(program, status=Status.FAILED, observed=Support.BROKEN, note=why)]
        used = (name for name, entry in kernels_of(task).items() if not _was_passed_over(entry))
        return [program, *(replace(passed, kernel=self._named(name)) for name in used)]

    def task(self, **where: object) -> Json:
        """A worker's task: for a stand-in `gpu`, or for a real `device`."""
        return {
            **where,
            "script": str(self.workload.script),
            "track_files": self.workload.lock is None,
            "packages": list(map(str, self.folders)),
            "cwd": str(Path.cwd()),
            "out": tempfile.mkdtemp(dir=self.interpreter.scratch),
            "cache": str(self.interpreter.sandbox.cache.root),
            "stages": str(self.stages or ""),
            "reuse": self.reuse,
            "seconds": self.plan.options.timeout,
            "all_configs": self.plan.options.all_configs,
        }

    def _interpreter(self) -> Interpreter:
        visible = (*self.interpreter.inputs, self.workload.script.parent, *self.folders)
        return replace(self.interpreter, inputs=visible, passed=self.plan.variables)

    def _named(self, kernel: str) -> str:
        return f"{self.workload.name}/{kernel}"

    def _script(self, task: Json) -> Script | None:
        journal = _journal(task)
        return self.workload.as_run(set(journal.all_of("read")) - set(journal.all_of("written")))

    def _program_cell(self, target: Target, task: Json, why: str, seconds: float) -> Cell:
        cell = Cell(self._named(PROGRAM), target.name, Status.FAILED, script=self._script(task))
        if why:
            return replace(cell, observed=Support.BROKEN, note=why)
        metrics = {"launches": _journal(task).launches, "seconds": seconds}
        return replace(cell, observed=Support.NATIVE, metrics=metrics)


def stand_in_for(target: Target) -> Json:
    """What the stand-in driver says of its GPU."""
    return {
        "backend": "hip",
        "arch": target.name,
        "wave": target.wave,
        "lds": target.lds_bytes,
        "compute_units": target.compute_units,
    }


def kernels_of(task: Json) -> dict[str, Json]:
    """What a task's journal says of each kernel, by its name, in the program's order."""
    entries, count = {}, Counter[str]()
    for entry in _journal(task).kernels().values():
        # Two kernels may share all that a name is made of. The later one gets a number.
        name = text.redact(entry["name"])
        count[name] += 1
        entries[name if count[name] == 1 else f"{name}-{count[name]}"] = entry
    return entries


def _journal(task: Json) -> Journal:
    return Journal(Path(task["out"]))


def _was_passed_over(entry: Json) -> bool:
    """Whether an autotuner did without this kernel, and nothing else launched it."""
    return bool(entry.get("passed_over")) and not entry.get("needed")


def _kernel_cell(result: Compiled, answer: Answer, entry: Json) -> Cell:
    """A kernel that multiplies matrices with no matrix instruction is emulated."""
    cell = result.cell
    if "too_large" in entry:
        why = entry["too_large"].replace("shared memory", "LDS (shared memory)")
        cell = replace(cell, observed=Support.UNSUPPORTED, note=why)
    elif result.code:
        emulated = answer.values["multiplies"] and not cell.matrix
        return replace(cell, observed=Support.EMULATED if emulated else Support.NATIVE)
    if _was_passed_over(entry):
        return replace(cell, status=Status.UNSUPPORTED, note=f"a config passed over: {cell.note}")
    return replace(cell, note=f"{cell.note} (at {entry['line']})") if entry["line"] else cell


def _error_of(answer: Answer) -> str:
    """Why the program did not run to its end, in one line; empty if it did."""
    why = " ".join((answer.error or shortened(answer.values["error"])).split())
    return why + _USE_THE_DRIVERS_DEVICE if _NO_CUDA in why else why


def _why_idle(task: Json, kernels: Sequence[Cell]) -> str:
    """Empty if the program tested something."""
    # A kernel that could not be launched has a finding of its own.
    tried = any(
        not Support(cell.observed).compiles and cell.status == Status.FAILED for cell in kernels
    )
    if tried or _journal(task).launches:
        return ""
    return "it launched no Triton kernel, so it proves nothing"
