"""Pick an engine that really works, and run jobs in it."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from wheelbuilder.base import console, process
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import CouldNotRun
from wheelbuilder.sandbox import container
from wheelbuilder.sandbox.job import Engine, Job
from wheelbuilder.sandbox.local import Bubblewrap, Host

_CONTAINERS = ("docker", "podman")
ENGINES = (*_CONTAINERS, "bwrap", "host")


@dataclass(frozen=True)
class Sandbox:
    """An engine's name or `auto`. It is tried on first use: most rebuilds run no compiler."""

    wanted: str
    pinned_image: str
    cache: Cache

    @property
    def base_image(self) -> str:
        """What the builder image is made from."""
        return os.environ.get("WHEELBUILDER_BASE_IMAGE") or self.pinned_image

    @cached_property
    def engine(self) -> Engine:
        """The first engine that works. One asked for by name never falls back."""
        for name in ENGINES if self.wanted == "auto" else (self.wanted,):
            try:
                engine = self._tried(name)
            except CouldNotRun as error:
                if self.wanted != "auto" or name == ENGINES[-1]:
                    cause = f"the {name} engine does not work: {error}"
                    remedy = f"{error.remedy} Or choose another --engine."
                    raise CouldNotRun(cause, remedy, error.output) from error
                console.say(f"engine: passing over {name}: {error}")
            else:
                break
        if self.wanted == "auto":
            console.say(f"engine: {name}" + (", with no isolation" if name == "host" else ""))
        return engine

    @property
    def description(self) -> dict[str, str]:
        """The engine and its base image, for a provenance statement."""
        image = {"base_image": self.base_image} if self.engine.name in _CONTAINERS else {}
        return {"engine": self.engine.name, **image}

    def run(
        self, job: Job, on_line: Callable[[str], None], stop_when: Callable[[], bool] = bool
    ) -> int:
        """Run a job, passing on each line that it prints; return its exit code."""
        return _run(self.engine, job, on_line, stop_when)

    def capture(self, job: Job) -> process.Result:
        """Run a short job, and return all that it printed as its standard output."""
        printed: list[str] = []
        code = self.run(job, printed.append)
        return process.Result(code, "\n".join(printed).encode(), b"")

    def survey(self) -> dict[str, str | None]:
        """Why each engine would not work, or None if it seems to. No image is pulled."""
        problems: dict[str, str | None] = dict.fromkeys(ENGINES)
        for name in ENGINES:
            try:
                if name in _CONTAINERS and shutil.which(name):
                    container.is_rootless(name)
                else:
                    self._tried(name)
            except CouldNotRun as error:
                problems[name] = error.cause
        return problems

    def _tried(self, name: str) -> Engine:
        if name != "host" and not shutil.which(name):
            raise CouldNotRun("it is not installed", f"Install {name}.")
        local: dict[str, Engine] = {"host": Host(), "bwrap": Bubblewrap()}
        engine = local.get(name) or container.prepare(name, self.base_image)
        printed: list[str] = []
        with self.cache.scratch() as folder:
            # A remote daemon starts containers well enough, but cannot write to our folders.
            _run(engine, Job(["/bin/sh", "-c", ": > trial"], folder), printed.append)
            if not (folder / "trial").exists():
                reason = printed[-1] if printed else "it does not share this machine's files"
                raise CouldNotRun(f"a trial run failed: {reason}", f"Fix {name}'s set-up.")
        return engine


def _run(
    engine: Engine, job: Job, on_line: Callable[[str], None], stop_when: Callable[[], bool] = bool
) -> int:
    how = engine.launch(job)
    return process.stream(
        how.argv, on_line, env=how.env, cwd=job.folder, cleanup=how.cleanup, stop_when=stop_when
    )
