"""Run other programs: quietly, without a shell, and leaving nothing behind."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wheelbuilder.base import machine_faults, reaper, text
from wheelbuilder.base.errors import CouldNotRun, WheelbuilderError

Argv = Sequence[str | Path]
MAX_LINE_BYTES = 1 << 16
_TAIL_LINES = 20
_TAIL_CHARACTERS = 4000
# How long to wait for output before looking at the program, and at `stop_when`, again.
_POLL_SECONDS = 0.2
# A program that has closed its output is about to end, so look again soon.
_EXIT_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Finished:
    """How a program ended. `code` is negative if a signal ended it."""

    code: int
    stdout: bytes = field(repr=False)
    stderr: bytes = field(repr=False)
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.code == 0

    @property
    def text(self) -> str:
        """Its standard output, decoded and stripped."""
        return self.stdout.decode(errors="replace").strip()

    @property
    def tail(self) -> str:
        """The last lines that it printed, for an error."""
        printed = _end_of(self.stdout) + _end_of(self.stderr)
        return "\n".join(printed.strip().splitlines()[-_TAIL_LINES:])

    @property
    def reason(self) -> str:
        """One line on why it failed."""
        lines = self.tail.splitlines()
        # A program that a signal ended had no time to say why.
        if lines and self.code > 0:
            return lines[-1].strip()
        return self.ending

    @property
    def ending(self) -> str:
        """How it ended, in words."""
        return "ran out of time" if self.timed_out else ending(self.code)

    def require(
        self, what: str, remedy: str, error: type[WheelbuilderError] = CouldNotRun
    ) -> "Finished":
        """Itself if it succeeded; otherwise raise `error`, replaying its output.

        A full disk or a lack of memory is CouldNotRun, whatever `error` is.
        """
        if self.ok:
            return self
        if self.code == -signal.SIGKILL and not self.timed_out:
            raise machine_faults.killed(f"could not {what}: it")
        fault = machine_faults.named_in(self.tail)
        if fault:
            raise CouldNotRun(f"could not {what}: {fault.cause}", fault.remedy, self.tail)
        raise error(f"could not {what}: it {self.ending}", remedy, self.tail)


def _end_of(output: bytes) -> str:
    # Credentials are hidden before the final cut, which could part one from its URL's start.
    ample = output[-MAX_LINE_BYTES:].decode(errors="replace")
    return text.redact(ample)[-_TAIL_CHARACTERS:]


def ending(code: int) -> str:
    """An exit code, in words."""
    if code < 0:
        return f"ended by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with {code}"


def run(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
) -> Finished:
    """Run a program to its end and capture its output. `env` replaces the environment.

    Raises CouldNotRun only if it cannot start. A timeout or an interrupt kills its whole tree.
    """
    pipe = subprocess.PIPE
    with _start(argv, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        try:
            stdout, stderr = child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired as expired:
            reaper.kill_session(child.pid)
            return Finished(
                -signal.SIGKILL, expired.stdout or b"", expired.stderr or b"", timed_out=True
            )
        except BaseException:
            reaper.kill_session(child.pid)
            raise
        return Finished(child.returncode, stdout, stderr)


def _never() -> bool:
    return False


def stream(
    argv: Argv,
    on_line: Callable[[str], None],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    cleanup: Argv = (),
    stop_when: Callable[[], bool] = _never,
) -> int:
    """Run a long program, passing each line of its output to `on_line`; return its exit code.

    `stop_when` is polled, also while the program is silent. However this ends, even by an
    exception or a SIGKILL, the program's whole tree is killed and `cleanup` is run.
    """
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with _start(argv, env=env, cwd=cwd, **streams) as child:
        with _reaped(child.pid, cleanup, env):
            for line in _lines(child, stop_when):
                on_line(line.decode(errors="replace").rstrip("\r"))
        return child.wait()


def _lines(child: "subprocess.Popen[bytes]", stop_when: Callable[[], bool]) -> Iterator[bytes]:
    """The program's output, line by line, until it ends. An endless line is cut short."""
    assert child.stdout is not None
    open_pipes = [child.stdout.fileno()]
    unfinished = b""
    while not stop_when():
        # A daemon that it left behind may hold the pipe open, so watch the program too.
        has_ended = child.poll() is not None
        if has_ended:
            wait = 0.0  # take only what is in the pipe already
        elif open_pipes:
            wait = _POLL_SECONDS
        else:
            wait = _EXIT_POLL_SECONDS
        readable, _, _ = select.select(open_pipes, [], [], wait)
        if readable:
            data = os.read(readable[0], MAX_LINE_BYTES)
            if not data:
                open_pipes.clear()
            *complete, unfinished = (unfinished + data).split(b"\n")
            yield from complete
            unfinished = unfinished[:MAX_LINE_BYTES]
        elif has_ended:
            break
    if unfinished:
        yield unfinished


def environment(**changes: str) -> dict[str, str]:
    """This process's environment with some variables set, for clients that read their own."""
    return {**os.environ, **changes}


def _start(argv: Argv, **options: Any) -> "subprocess.Popen[bytes]":
    """Start a program in a session of its own, by which all that it forks can be found."""
    try:
        return subprocess.Popen([str(part) for part in argv], start_new_session=True, **options)
    except OSError as error:
        raise CouldNotRun(
            f"cannot run {argv[0]}: {error.strerror}",
            f"Install {Path(argv[0]).name}, or put it on PATH.",
        ) from error


@contextmanager
def _reaped(session: int, cleanup: Argv, env: Mapping[str, str] | None) -> Iterator[None]:
    """Have a watcher kill the session and run `cleanup` when this block, or this process, ends."""
    argv = [sys.executable, "-I", "-S", reaper.__file__, str(session), *cleanup]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    watcher = _start(argv, env=env if cleanup else None, stdin=subprocess.PIPE, **silent)
    try:
        yield
    finally:
        watcher.communicate()  # closing its stdin is the signal
