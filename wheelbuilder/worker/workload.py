"""Run a Python program as `__main__`, under a stand-in driver or on a real GPU."""

import atexit
import ctypes
import importlib
import os
import signal
import sys
import threading
import traceback
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import triton

from . import answers, artefacts, watching
from .journal import Journal

_PR_SET_CHILD_SUBREAPER = 36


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
    """Run the program in a process of its own, and wait for it and for all that it starts.

    It may end in any way, and leave children behind. What it did is in the task's journal.
    """
    # Orphans then become this process's children, and so can be waited for.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    program = os.fork()
    if not program:
        code = 1
        try:
            code = _run_as_main(task)
        finally:
            answers.flush_output()
            os._exit(code)  # also the way out for a fork that the program makes
    code = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    if code == 0:
        with suppress(ChildProcessError):
            while True:
                os.wait()
    errors = Journal(Path(task["out"])).all_of("error")
    if code and not errors:
        _end_with(code)
    return {"error": errors[0] if errors else ""}


def _end_with(code: int) -> None:
    """End as the program did, so that its crash or kill is reported like any worker's."""
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to take away
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _run_as_main(task: dict[str, Any]) -> int:
    """Do as `python SCRIPT` would; return the exit code."""
    script, first_process = task["script"], os.getpid()
    with suppress(FileNotFoundError):  # a sandbox does not show the user's folder
        os.chdir(task["cwd"])
    sys.argv = [script]
    sys.path[:0] = [os.path.dirname(script), *task["packages"]]
    # runpy would take the module away again while the program's threads still need it.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = script
    try:
        watching.begin(task)
        _execute(main)
        threading._shutdown()  # type: ignore[attr-defined]
        if not task.get("gpu") and os.getpid() == first_process:
            torch.cuda.synchronize()  # a kernel's fault shows only once it has run
        atexit._run_exitfuncs()
    except BaseException as error:
        traceback.print_exc()
        # A fork's exit code is for the program that made it to judge.
        is_forks_exit = os.getpid() != first_process and isinstance(error, SystemExit)
        if not is_forks_exit:
            watching.note_error(task, error)
        code = getattr(error, "code", None)
        return code if is_forks_exit and isinstance(code, int) else 1
    return 0


def _execute(main: types.ModuleType) -> None:
    script = str(main.__file__)
    try:
        exec(compile(Path(script).read_bytes(), script, "exec"), vars(main))
    except SystemExit as exit_:
        if exit_.code:
            raise
