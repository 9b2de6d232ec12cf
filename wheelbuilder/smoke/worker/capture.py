"""Watch a program's use of Triton, and keep a journal of every kernel that it compiles.

The journal is written line by line, so that it outlives a program that crashes.
"""

import json
import math
import os
import signal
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
from .stand_in import launch_once

_NOT_TRIED = [math.inf] * 3


class KernelFailed(Exception):
    """A kernel did not compile. The journal has why."""


class Capture:
    """With `isolated`, each kernel compiles in a fork, and the program goes on past a bad one."""

    def __init__(self, task: dict[str, Any], *, isolated: bool) -> None:
        self.launches = 0
        self._task = task
        self._folder = Path(task["out"])
        self._isolated = isolated
        self._outcomes: dict[str, dict[str, Any]] = {}
        self._compilations: dict[str, list[tuple[str, str]]] = {}
        self._name_by_hash: dict[str, str] = {}
        self._last_refused = ""
        self._tuning = False
        self._tuning_is_settled = False

    def install(self) -> None:
        """Put the hooks in place, for the rest of this process."""
        compiler = triton.compiler.compiler
        hooked = self._around(compiler.compile, self._compile)
        # Each of these modules has its own name for the function.
        for module in (triton, triton.compiler, compiler):
            module.compile = hooked
        kernel = compiler.CompiledKernel
        kernel._init_handles = self._around(kernel._init_handles, self._load)
        JITFunction.run = self._around(JITFunction.run, self._run)
        Autotuner.prune_configs = self._around(Autotuner.prune_configs, self._start_tuning)
        Autotuner._bench = self._around(Autotuner._bench, self._try_config)

    def count_launch(self) -> None:
        """Note that a kernel was launched."""
        self.launches += 1

    def count_launches(self, driver: Any) -> None:
        """Count what is launched through a driver."""
        make_launcher = driver.launcher_cls

        def counting(*arguments: Any) -> Callable[..., Any]:
            launcher = make_launcher(*arguments)

            def launch(*values: Any) -> Any:
                self.count_launch()
                return launcher(*values)

            return launch

        driver.launcher_cls = counting

    def line_in(self, frames: Iterable[traceback.FrameSummary]) -> str:
        """The innermost of these frames that is the program's own, as `name.py:12: its text`."""
        own = [frame for frame in frames if frame.filename == self._task["script"]]
        if not own:
            return ""
        return f"{Path(own[-1].filename).name}:{own[-1].lineno}: {own[-1].line}"

    @staticmethod
    def _around(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
        """A plain function, so that it binds as a method, which hands `original` to the hook."""
        return lambda *arguments, **named: hook(original, *arguments, **named)

    def _compile(self, original: Callable[..., Any], /, src: Any, *rest: Any, **named: Any) -> Any:
        if not hasattr(src, "fn"):  # a file of IR, which has no specialisation
            return original(src, *rest, **named)
        options = named.get("options") or (rest[1] if len(rest) > 1 else None)
        name = self._name(src, options or {})
        answers.show_life()
        if name not in self._outcomes:
            self._outcomes[name] = self._first(name, lambda: original(src, *rest, **named))
        if "values" not in self._outcomes[name]:
            self._last_refused = name
            raise KernelFailed(f"{name} did not compile: {self._outcomes[name].get('error', '')}")
        compiled = original(src, *rest, **named)  # from Triton's cache, where the fork left it
        self._name_by_hash[compiled.hash] = name
        return compiled

    def _name(self, source: Any, options: dict[str, Any]) -> str:
        """Two kernels may share all that a name is made of. The later one gets a number."""
        name = naming.name_of(source, options)
        namesakes = self._compilations.setdefault(name, [])
        identity = (source.hash(), repr(sorted(options.items())))
        if identity not in namesakes:
            namesakes.append(identity)
        position = namesakes.index(identity)
        return f"{name}-{position + 1}" if position else name

    def _first(self, name: str, compile_it: Callable[[], Any]) -> dict[str, Any]:
        """Journal a kernel that is new, and compile it; return the answer."""
        label = f"kernel-{len(self._outcomes)}"
        self._journal(name, label=label, line=self.line_in(traceback.extract_stack()))
        if not self._isolated:
            return {"values": {}}

        def work(_: dict[str, Any]) -> dict[str, Any]:
            return artefacts.save(compile_it(), str(self._folder / label))

        forking.run_each(self._folder, work, {label: {}}, 1, self._task["seconds"])
        answer: dict[str, Any] = json.loads((self._folder / f"{label}.json").read_bytes())
        if answer.get("code") in (-signal.SIGKILL, -signal.SIGTERM):
            os.kill(os.getpid(), signal.SIGKILL)  # memory ran out: that is the whole task's fate
        if self._tuning and _is_static_assertion(answer):
            self._journal(name, passed_over=True)
        return answer

    def _load(self, original: Callable[..., Any], /, kernel: Any) -> None:
        """Triton's own check of a kernel against the GPU's resources."""
        try:
            original(kernel)
        except OutOfResources as error:
            self._last_refused = self._name_by_hash.get(kernel.hash, "")
            needs = f"it needs {error.required} of {error.name}, and the limit is {error.limit}"
            # Inductor and autotuners go on to another config. `_run` sees a launch that cannot.
            self._journal(self._last_refused, too_large=needs, passed_over=True)
            raise

    def _run(self, original: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        try:
            return original(*arguments, **named)
        except (KernelFailed, OutOfResources):
            if self._tuning:
                raise
            line = self.line_in(traceback.extract_stack())
            self._journal(self._last_refused, passed_over=False, line=line)
            if not self._isolated:
                raise
            return None  # no launch does anything here, and the kernels after it matter too

    def _start_tuning(self, original: Callable[..., Any], /, *arguments: Any) -> Any:
        self._tuning_is_settled = False
        return original(*arguments)

    def _try_config(
        self, original: Callable[..., Any], tuner: Any, /, *arguments: Any, **named: Any
    ) -> Any:
        """Try configs until one works, or all of them if that was asked for."""
        if self._tuning_is_settled and not self._task["all_configs"]:
            return _NOT_TRIED
        tuner.do_bench = launch_once  # by the clock, no two runs would choose alike
        self._tuning = True
        try:
            timings = original(tuner, *arguments, **named)
        except KernelFailed:
            # Triton goes on to the next config after a static assertion, and after no other error.
            self._tuning_is_settled |= not _is_static_assertion(self._outcomes[self._last_refused])
            return _NOT_TRIED
        finally:
            self._tuning = False
        self._tuning_is_settled |= timings != _NOT_TRIED
        return timings

    def _journal(self, name: str, **facts: Any) -> None:
        if name:
            with (self._folder / answers.JOURNAL).open("a") as journal:
                print(json.dumps({"name": name, **facts}), file=journal)


def _is_static_assertion(answer: dict[str, Any]) -> bool:
    """That is how a kernel tells its autotuner to pass over a config."""
    return bool(answer.get("error", "").startswith("CompileTimeAssertionFailure"))
