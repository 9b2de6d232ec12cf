"""The GPU tier: launch every kernel on every visible GPU, and compare with the references."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wheelbuilder.base import console, gpus
from wheelbuilder.reports.cells import Cell
from wheelbuilder.reports.findings import Finding
from wheelbuilder.reports.report import Report
from wheelbuilder.smoke import rules
from wheelbuilder.smoke.compile_tier import Plan, failure
from wheelbuilder.smoke.worker.catalogue import FNUZ, KERNELS
from wheelbuilder.smoke.workers import Interpreter, Json


def run(interpreter: Interpreter, plan: Plan, blank: Report, *, allow_cuda: bool) -> Report:
    """Fill in a report. Each of `plan.targets` that no GPU here has is reported as not run."""
    about = interpreter.ask("launching", max(plan.seconds, 120))
    if "error" in about:
        return _unusable(blank, plan, about["error"])
    devices = about["devices"]
    cells: list[Cell] = []
    findings = [f for device in devices for f in _backend(device, about)]
    for device in devices:
        with console.step(f"Run the kernels on GPU {device['index']}, {device['name']}"):
            tasks = [
                {"kernel": k, "device": device["index"], "backend": device["backend"]}
                for k in plan.kernels
            ]
            results = list(interpreter.each("launching run", tasks, plan.seconds))
        pairs = zip(plan.kernels, results, strict=True)
        cells += [_cell(kernel, device, result, plan, about["triton"]) for kernel, result in pairs]
        findings += _runtimes(device, results)
    failed = (cell for cell in cells if cell.status == "failed")
    findings += [rules.KERNEL.found(c.place, c.note) for c in failed]
    amd = {device["target"] for device in devices if device["backend"] == "hip"}
    findings += _untested(plan, amd, enough=bool(amd or (allow_cuda and devices)))
    label = "CUDA" if devices and not amd else "AMD"
    facts = {key: about[key] for key in ("triton", "torch", "hip", "file")}
    facts |= {"label": label, "devices": devices}
    return replace(blank, findings=tuple(findings), cells=tuple(cells), facts=facts)


def without_gpu(blank: Report, plan: Plan, why: str = "no AMD GPU is visible") -> Report:
    """The report of a machine that has nothing to run on."""
    return replace(blank, findings=tuple(_untested(plan, set(), enough=False, why=why)))


def _unusable(blank: Report, plan: Plan, error: str) -> Report:
    if "No module named 'torch'" in error:
        return without_gpu(blank, plan, "this interpreter has no torch")
    return replace(blank, findings=(rules.UNUSABLE.found(blank.wheel, error),))


def _untested(
    plan: Plan, tested: set[str], *, enough: bool, why: str = "no AMD GPU is visible"
) -> Iterator[Finding]:
    for target in plan.targets:
        if target.name not in tested:
            yield rules.NO_GPU.found(target.name, "no such GPU is visible" if tested else why)
    if not (enough or plan.targets):
        yield rules.NO_GPU.found("", f"{why}, so no AMD target was tested")


def _backend(device: Json, about: Json) -> Iterator[Finding]:
    if device["backend"] != "hip" and (about["hip"] or gpus.amd()):
        message = f"Triton chose its {device['backend']} back end on an AMD machine"
        yield rules.BACKEND.found(device["name"], message)


def _runtimes(device: Json, results: Sequence[Json]) -> Iterator[Finding]:
    mapped: Json = next(
        (result["runtimes"] for result in results[::-1] if "runtimes" in result), {}
    )
    for library, paths in mapped.items() if device["backend"] == "hip" else ():
        if len(paths) != 1:
            message = f"{len(paths)} copies of {library} are mapped: {', '.join(paths)}"
            yield rules.RUNTIMES.found(device["name"], message)


def _cell(kernel: str, device: Json, result: Json, plan: Plan, triton: str) -> Cell:
    where = f"{device['name']} #{device['index']}"
    cell = Cell(kernel, device["target"], "failed", device["backend"], device=where)
    if "error" not in result:
        status, times = "failed" if result["mismatch"] else "passed", result["microseconds"]
        return replace(
            cell, status=status, note=result["mismatch"] or "", metrics={"microseconds": times}
        )
    observed, why = failure(result)
    if device["backend"] == "hip":
        expected = plan.expectations.of(kernel, device["target"], triton).status
    else:
        expected = "unsupported" if KERNELS[kernel].types[0] in FNUZ else "native"
    return replace(
        cell, status="unsupported" if expected in ("broken", observed) else "failed", note=why
    )
