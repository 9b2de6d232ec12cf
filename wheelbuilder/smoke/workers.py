"""Run tasks in the interpreter under test, so that a crash or a hang fails one task only."""

import json
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheelbuilder.base import process
from wheelbuilder.sandbox import Job, Sandbox
from wheelbuilder.smoke.worker import main

FOLDER = Path(main.__file__).parent
Json = dict[str, Any]


@dataclass(frozen=True)
class Interpreter:
    """The Python under test, and all that a sandbox must show of this machine to run it."""

    python: Path
    env: Mapping[str, str]
    sandbox: Sandbox
    scratch: Path
    inputs: tuple[Path, ...] = ()
    devices: tuple[Path, ...] = ()

    def ask(self, module: str, seconds: float) -> Json:
        """What the module's `describe` says."""
        return next(self.each(f"{module} describe", [{}], seconds))

    def each(
        self,
        call: str,
        tasks: Sequence[Json],
        seconds: float,
        cancelled: Callable[[], bool] = bool,
        on_result: Callable[[], None] = lambda: None,
    ) -> Iterator[Json]:
        """Each task's result, in order, with its `output`, its `seconds` and any `error`."""
        home = Path(tempfile.mkdtemp(dir=self.scratch))
        while tasks and not cancelled():
            watch = _Watch(seconds, on_result, cancelled)
            (home / "tasks.json").write_text(json.dumps(tasks))
            code = self.sandbox.run(self._job(call, home), watch.on_line, watch.over)
            if len(watch.results) < len(tasks) and (code or not watch.results):
                watch.record({"error": watch.ending(code)})
            yield from watch.results
            tasks = tasks[len(watch.results) :]

    def _job(self, call: str, home: Path) -> Job:
        private = {"TRITON_HOME": str(home), "TRITON_CACHE_DIR": str(home / "cache")}
        argv: process.Argv = [
            self.python,
            "-B",
            FOLDER / "main.py",
            *call.split(),
            home / "tasks.json",
        ]
        return Job(
            argv,
            home,
            {**self.env, **private},
            (FOLDER, *self.inputs),
            (self.scratch,),
            self.devices,
        )


@dataclass
class _Watch:
    """Follows one worker's output, and the time since its last result."""

    seconds: float
    on_result: Callable[[], None]
    cancelled: Callable[[], bool]
    results: list[Json] = field(default_factory=list)
    _printed: deque[str] = field(default_factory=lambda: deque(maxlen=200))
    _since: float = field(default_factory=time.monotonic)

    def on_line(self, line: str) -> None:
        if line.startswith(main.MARK):
            self.record(json.loads(line.removeprefix(main.MARK)))
        elif line.strip():
            self._printed.append(line[:500])

    def record(self, result: Json) -> None:
        seconds = round(time.monotonic() - self._since, 1)
        self.results.append({**result, "output": list(self._printed), "seconds": seconds})
        self._printed.clear()
        self._since = time.monotonic()
        self.on_result()

    def over(self) -> bool:
        return self.late() or self.cancelled()

    def late(self) -> bool:
        return time.monotonic() - self._since > self.seconds

    def ending(self, code: int) -> str:
        if self.late():
            return f"it did not finish in {self.seconds:g} s"
        last = f": {self._printed[-1]}" if self._printed else ""
        return f"the process {process.ending(code)}{last}"
