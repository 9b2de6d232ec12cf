"""Set up one process of a workload: its driver, the capture of its kernels, and its children."""

import ctypes
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import triton

from . import answers
from .capture import Capture, line_in
from .journal import Journal
from .stand_in import StandInDriver

TASK_VARIABLE = "WHEELBUILDER_WORKLOAD"
"""Names the file that has the task. By it, startup/sitecustomize.py watches a child process."""
_STARTUP = str(Path(__file__).with_name("startup"))
# glibc's mallopt(M_PERTURB, 255) fills all new memory with the complement of 255.
_M_PERTURB, _FILL_WITH_ZEROS = -6, 255
_INSTALLED = {"site-packages", "dist-packages"}


def begin(task: dict[str, Any]) -> None:
    """Watch the workload's first process, and arrange for each Python that it starts."""
    folder = Path(task["out"])
    inherited = {**task, "triton": triton.__file__, "alive": str(answers.sign_of_life)}
    (folder / "task").write_text(json.dumps(inherited))
    os.environ[TASK_VARIABLE] = str(folder / "task")
    # Caches of its own, so that no target, and no earlier run, lends it anything.
    os.environ["TRITON_CACHE_DIR"] = str(folder / "triton")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    if task.get("gpu"):
        os.environ["WHEELBUILDER_COMPILE_ONLY"] = "1"
    os.environ.update(_for_children(os.environ, task))
    _watch(task)


def join(task: dict[str, Any]) -> None:
    """Watch a process that the workload has started."""
    answers.sign_of_life = Path(task["alive"])
    if os.path.realpath(triton.__file__) != os.path.realpath(task["triton"]):
        error = f"it starts {sys.executable}, whose Triton is not the one under test"
        Journal(Path(task["out"])).note(error=error)
    _watch(task)


def note_error(task: dict[str, Any], error: BaseException) -> None:
    """Journal why the program failed, with its own line."""
    line = line_in(traceback.extract_tb(error.__traceback__), task["script"])
    # torch appends paragraphs of advice on its own debugging switches.
    cause = answers.root_cause(error).partition("\n\nSet TORCH")[0]
    Journal(Path(task["out"])).note(error=f"{cause} (at {line})" if line else cause)


def _watch(task: dict[str, Any]) -> None:
    pretended = task.get("gpu")
    if pretended:
        if task["hip"]:
            torch.version.hip = task["hip"]
        triton.runtime.driver.set_active(StandInDriver(pretended))
        torch.set_num_threads(1)  # targets run side by side, and a fork has no OpenMP threads
        # No kernel writes its outputs here. Were they garbage, the program's path would vary.
        ctypes.CDLL(None).mallopt(_M_PERTURB, _FILL_WITH_ZEROS)
    else:
        torch.cuda.set_device(task["device"])
    capture = Capture(task, isolated=bool(pretended))
    capture.install()
    capture.count_launches(triton.runtime.driver.active)
    _prepare_inductor_on_first_use(task)
    _follow_children(task)
    _notice_failed_threads(task)
    if task["track_files"]:
        _track_files(task)


def _prepare_inductor_on_first_use(task: dict[str, Any]) -> None:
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
                inductor.on_launch(Journal(Path(task["out"])).count_launch)
        return original(*arguments, **named)

    torch.compile = first_compile


def _for_children(given: Any, task: dict[str, Any]) -> dict[str, str]:
    """The variables that make a child's `python` this one, and have it watched."""
    own = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "WHEELBUILDER_COMPILE_ONLY")
    imports = [_STARTUP, *task["packages"], *given.get("PYTHONPATH", "").split(os.pathsep)]
    programs = [os.path.dirname(sys.executable), *os.get_exec_path(given)]
    return {
        **{name: os.environ[name] for name in (TASK_VARIABLE, *own) if name in os.environ},
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(imports))),
        "PATH": os.pathsep.join(dict.fromkeys(programs)),
    }


def _follow_children(task: dict[str, Any]) -> None:
    """A program that gives a child an environment of its own would drop those variables."""
    start = subprocess.Popen.__init__

    def start_watched(self: Any, *arguments: Any, **named: Any) -> None:
        if named.get("env") is not None:
            named["env"] = {**named["env"], **_for_children(named["env"], task)}
        start(self, *arguments, **named)

    subprocess.Popen.__init__ = start_watched  # type: ignore[method-assign]


def _notice_failed_threads(task: dict[str, Any]) -> None:
    """Python only prints a thread's error, but the kernels after it were never seen."""
    show = threading.excepthook

    def noticed(failure: Any) -> None:
        if failure.exc_type is not SystemExit:
            note_error(task, failure.exc_value)
        show(failure)

    threading.excepthook = noticed


def _track_files(task: dict[str, Any]) -> None:
    """Journal the modules and data that are opened in the script's folder: they are part of it."""
    home = Path(task["script"]).parent
    journal = Journal(Path(task["out"]))
    # A home folder may hold the Python, the cache and wheelbuilder itself as well.
    others = (sys.prefix, sys.base_prefix, task["cache"], Path(__file__).parent)
    foreign = [folder for folder in others if not home.is_relative_to(folder)]
    seen: set[tuple[str, Path]] = set()

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        name = os.path.abspath(os.fsdecode(arguments[0]))
        with suppress(ValueError):  # it is no bytecode
            name = importlib.util.source_from_cache(name)
        path = Path(name)
        use = "read" if arguments[2] & os.O_ACCMODE == os.O_RDONLY else "written"
        if (use, path) in seen or not path.is_relative_to(home):
            return
        seen.add((use, path))
        parts = path.relative_to(home).parts
        is_hidden = any(part.startswith(".") or part in _INSTALLED for part in parts)
        if not (is_hidden or any(map(path.is_relative_to, foreign))):
            journal.note(**{use: "/".join(parts)})

    sys.addaudithook(on_event)
