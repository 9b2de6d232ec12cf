"""Watch a program's use of Triton, and journal every kernel that it compiles."""

import hashlib
import json
import math
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import triton
import triton.compiler.compiler
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from . import answers, artefacts, forking, naming
from .journal import Journal
from .stand_in import launch_once
from .stored_stages import StoredStages

_NOT_TRIED = [math.inf] * 3


class KernelFailed(Exception):
    """A kernel did not compile. The journal has why."""


class _ThreadState(threading.local):
    """Where one thread is in its present launch."""

    refused = ""
    """The label of the last kernel that did not compile, or did not fit."""
    tuning = False
    has_a_config = False


class Capture:
    """With `isolated`, each kernel compiles in a fork, and the program goes on past a bad one."""

    def __init__(self, task: dict[str, Any], *, isolated: bool) -> None:
        self._task = task
        self._journal = Journal(Path(task["out"]))
        self._isolated = isolated
        self._outcomes: dict[str, dict[str, Any]] = {}
        self._label_by_hash: dict[str, str] = {}
        self._thread = _ThreadState()
        # A fork would inherit, locked for ever, any lock of Triton's that another thread holds.
        self._in_triton = threading.RLock()

    def install(self) -> None:
        """Put the hooks in place, for the rest of this process and its forks."""
        compiler = triton.compiler.compiler
        hooked = _around(compiler.compile, self._compile)
        # Each of these modules has its own name for the function.
        for module in (triton, triton.compiler, compiler):
            module.compile = hooked
        kernel = compiler.CompiledKernel
        kernel._init_handles = _around(kernel._init_handles, self._load)
        JITFunction.run = _around(JITFunction.run, self._run)
        Autotuner.prune_configs = _around(Autotuner.prune_configs, self._start_tuning)
        Autotuner._bench = _around(Autotuner._bench, self._try_config)
        os.register_at_fork(after_in_child=self._renew_lock)

    def count_launches(self, driver: Any) -> None:
        """Count what is launched through a driver."""
        make_launcher = driver.launcher_cls

        def counting(*arguments: Any) -> Callable[..., Any]:
            launcher = make_launcher(*arguments)

            def launch(*values: Any) -> Any:
                self._journal.count_launch()
                return launcher(*values)

            return launch

        driver.launcher_cls = counting

    def _renew_lock(self) -> None:
        self._in_triton = threading.RLock()

    def _compile(self, original: Callable[..., Any], /, src: Any, *rest: Any, **named: Any) -> Any:
        if not hasattr(src, "fn"):  # a file of IR, which has no specialisation
            return original(src, *rest, **named)
        options = named.get("options") or (rest[1] if len(rest) > 1 else None) or {}
        with self._in_triton:
            answers.show_life()
            name = naming.name_of(src, options)
            # Two kernels may share a name. Each process must reach the same label on its own.
            identity = repr((name, src.hash(), sorted(options.items())))
            label = hashlib.sha256(identity.encode()).hexdigest()[:16]
            if label not in self._outcomes:
                self._journal.note(kernel=label, name=name, line=self._launching_line())
                self._outcomes[label] = self._outcome(label, lambda: original(src, *rest, **named))
            outcome = self._outcomes[label]
            if "values" not in outcome:
                self._thread.refused = label
                raise KernelFailed(f"{name} did not compile: {outcome.get('error', '')}")
            compiled = original(src, *rest, **named)  # from Triton's cache, where the fork left it
        self._label_by_hash[compiled.hash] = label
        return compiled

    def _outcome(self, label: str, compile_it: Callable[[], Any]) -> dict[str, Any]:
        """Compile a kernel in a fork, unless another process has; return the fork's answer."""
        if not self._isolated:
            return {"values": {}}
        folder = self._journal.folder

        def work(_: dict[str, Any]) -> dict[str, Any]:
            stages = StoredStages(Path(self._task["stages"]), reuse=self._task["reuse"])
            stages.install()
            return artefacts.save(compile_it(), str(folder / label)) | stages.spared

        with self._journal.turn():
            if not (folder / f"{label}.json").exists():
                forking.run_each(folder, work, {label: {}}, 1, self._task["seconds"])
        answer: dict[str, Any] = json.loads((folder / f"{label}.json").read_bytes())
        if answer.get("code") in (-signal.SIGKILL, -signal.SIGTERM):
            os.kill(os.getpid(), signal.SIGKILL)  # memory ran out: that is the whole task's fate
        return answer

    def _load(self, original: Callable[..., Any], /, kernel: Any) -> None:
        """Triton's own check of a kernel against the GPU's resources."""
        try:
            original(kernel)
        except OutOfResources as error:
            self._thread.refused = self._label_by_hash.get(kernel.hash, "")
            needs = f"it needs {error.required} of {error.name}, and the limit is {error.limit}"
            # Inductor and autotuners go on to another config. `_run` sees a launch that cannot.
            self._note_refused(too_large=needs, passed_over=True)
            raise

    def _run(self, original: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        try:
            return original(*arguments, **named)
        except (KernelFailed, OutOfResources):
            if self._thread.tuning:
                raise
            self._note_refused(needed=True, line=self._launching_line())
            if not self._isolated:
                raise
            return None  # no launch does anything here, and the kernels after it matter too

    def _start_tuning(self, original: Callable[..., Any], /, *arguments: Any) -> Any:
        self._thread.has_a_config = False
        return original(*arguments)

    def _try_config(
        self, original: Callable[..., Any], tuner: Any, /, *arguments: Any, **named: Any
    ) -> Any:
        """Try every config; or if so asked, only until one works."""
        thread = self._thread
        if thread.has_a_config and not self._task["all_configs"]:
            return _NOT_TRIED
        tuner.do_bench = launch_once  # by the clock, no two runs would choose alike
        thread.tuning = True
        try:
            timings = original(tuner, *arguments, **named)
        except KernelFailed:
            # On a GPU, Triton passes over a config that fails a static assertion, or that does not
            # fit. Any other error ends the program, so that config stays a failure.
            error = self._outcomes[thread.refused].get("error", "")
            if error.startswith("CompileTimeAssertionFailure"):
                self._note_refused(passed_over=True)
            return _NOT_TRIED
        finally:
            thread.tuning = False
        thread.has_a_config |= timings != _NOT_TRIED
        return timings

    def _note_refused(self, **facts: Any) -> None:
        if self._thread.refused:
            self._journal.note(kernel=self._thread.refused, **facts)

    def _launching_line(self) -> str:
        return line_in(traceback.extract_stack(), self._task["script"])


def line_in(frames: Iterable[traceback.FrameSummary], script: str) -> str:
    """The innermost of these frames that is the script's own, as `name.py:12: its text`."""
    own = [frame for frame in frames if frame.filename == script]
    if not own:
        return ""
    return f"{Path(script).name}:{own[-1].lineno}: {own[-1].line}"


def _around(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, so that it binds as a method, which hands `original` to the hook."""
    return lambda *arguments, **named: hook(original, *arguments, **named)
