"""Run a Python program as `__main__`, under a stand-in driver or on a real GPU."""

import ctypes
import importlib
import os
import runpy
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import triton

from . import answers, artefacts
from .capture import Capture
from .stand_in import StandInDriver

# glibc's mallopt(M_PERTURB, 255) fills all new memory with the complement of 255.
_M_PERTURB, _FILL_WITH_ZEROS = -6, 255


def describe(hip: str | None, preload_inductor: bool) -> dict[str, Any]:
    """The Triton and torch under test. What is imported here, every target's fork has."""
    # Compiling torch's Python anew would cost every run ten seconds.
    sys.dont_write_bytecode = False
    if hip:
        torch.version.hip = hip  # libraries choose their AMD paths by it, as they are imported
    if preload_inductor:
        importlib.import_module(".inductor", __package__)
    artefacts.prepare_for_forks()
    return {"triton": triton.__version__, "torch": torch.__version__}


def run(task: dict[str, Any]) -> dict[str, Any]:
    """Run the program. Its kernels are in the journal, in the folder `task["out"]`."""
    pretended = task.get("gpu")
    folder = Path(task["out"])
    # Caches of its own, so that no target, and no earlier run, lends it anything.
    os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    if pretended:
        os.environ["WHEELBUILDER_COMPILE_ONLY"] = "1"
        triton.runtime.driver.set_active(StandInDriver(pretended))
        torch.set_num_threads(1)  # targets run side by side, and a fork has no OpenMP threads
        # No kernel writes its outputs here. Were they garbage, the program's path would vary.
        ctypes.CDLL(None).mallopt(_M_PERTURB, _FILL_WITH_ZEROS)
    else:
        os.environ.pop("WHEELBUILDER_COMPILE_ONLY", None)
        torch.cuda.set_device(task["device"])

    capture = Capture(task, isolated=bool(pretended))
    capture.install()
    capture.count_launches(triton.runtime.driver.active)
    _prepare_inductor_on_first_use(task, capture)
    error = _run_as_main(task, capture)
    return {"error": error, "launches": capture.launches, "sources": _sources()}


def _prepare_inductor_on_first_use(task: dict[str, Any], capture: Capture) -> None:
    """It takes seconds to import, and most programs never call it."""
    original = torch.compile

    def first_compile(*arguments: Any, **named: Any) -> Any:
        if torch.compile is first_compile:
            torch.compile = original
            inductor = importlib.import_module(".inductor", __package__)
            inductor.make_repeatable(all_configs=task["all_configs"])
            if task.get("gpu"):
                inductor.pretend(task["gpu"])
            else:
                inductor.on_launch(capture.count_launch)
        return original(*arguments, **named)

    torch.compile = first_compile


def _run_as_main(task: dict[str, Any], capture: Capture) -> str:
    """Why the program failed, with its own line; empty if it did not."""
    script = task["script"]
    with suppress(FileNotFoundError):  # a sandbox does not show the user's folder
        os.chdir(task["cwd"])
    sys.argv = [script]
    sys.path[:0] = [os.path.dirname(script), *task["packages"]]
    try:
        runpy.run_path(script, run_name="__main__")
        if not task.get("gpu"):
            torch.cuda.synchronize()  # a kernel's fault shows only once it has run
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return ""
        line = capture.line_in(traceback.extract_tb(error.__traceback__))
        # torch appends paragraphs of advice on its own debugging switches.
        cause = answers.root_cause(error).partition("\n\nSet TORCH")[0]
        cause = " ".join(cause.split())
        return f"{cause} (at {line})" if line else cause
    return ""


def _sources() -> list[str]:
    """The file of every module that was loaded: a cached result holds only while they do."""
    # `vars` does not wake the lazy modules that some libraries leave there.
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    files = (vars(module).get("__file__") for module in modules)
    return sorted({file for file in files if isinstance(file, str) and os.path.isfile(file)})
