"""Wait for something outside this process: say so, and give up once it has gone silent.

The limit is on silence, not on total time, so a large transfer on a slow line is never cut.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from wheelbuilder.base import console, text, threads
from wheelbuilder.base.errors import BadInput, CouldNotRun

T = TypeVar("T")
Pulse = Callable[[], object]
"""Gives a value that changes for as long as the other side is at work."""

_VARIABLE = "WHEELBUILDER_TIMEOUT"
_REMEDY = "Check the network and the address."
_DEFAULT_SECONDS = 120.0
_MAX_SECONDS = 86_400
_FIRST_NOTICE_SECONDS = 5.0
_NOTICE_EVERY_SECONDS = 30.0


class Stalled(CouldNotRun):
    """What was waited for gave no sign of life for the whole timeout."""


def timeout() -> float:
    """The seconds of silence after which a wait fails. Raises BadInput for a bad setting."""
    given = os.environ.get(_VARIABLE, "").strip()
    try:
        seconds = float(given or _DEFAULT_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _MAX_SECONDS:
        raise BadInput(
            f"{_VARIABLE} is {given!r}", f"Give a number of seconds above 0, up to {_MAX_SECONDS}."
        )
    return seconds


def stalled(what: str, remedy: str = _REMEDY) -> Stalled:
    """The error for a wait that has timed out."""
    return Stalled(
        f"timed out: {what} was silent for {timeout():g} s",
        f"{remedy} {_VARIABLE} sets how long to wait.",
    )


class Wait:
    """One wait for `what`. With no `pulse` it only gives notice: the client has its own timeout."""

    def __init__(
        self,
        what: str,
        pulse: Pulse | None = None,
        remedy: str = _REMEDY,
    ) -> None:
        self._remedy = remedy
        self._what = text.redact(what)
        self._pulse = pulse
        self._timeout = timeout()
        self._last_pulse: object = None
        self._since = self._next_notice = 0.0
        self._restart()

    def check(self) -> None:
        """Call this often. Raises Stalled after the timeout, and Abandoned as a checkpoint does."""
        threads.checkpoint()
        pulse = self._pulse() if self._pulse else None
        if pulse != self._last_pulse:
            self._last_pulse = pulse
            self._restart()
        silence = time.monotonic() - self._since
        if silence >= self._next_notice:
            self._next_notice = silence + _NOTICE_EVERY_SECONDS
            console.say(f"    waiting for {self._what} ({silence:.0f} s)")
        if self._pulse and silence >= self._timeout:
            raise stalled(self._what, self._remedy)

    def _restart(self) -> None:
        self._since = time.monotonic()
        self._next_notice = min(_FIRST_NOTICE_SECONDS, self._timeout / 2)


def call(what: str, work: Callable[[], T], pulse: Pulse | None = None) -> T:
    """The result of a blocking call, waited for in a way that an interrupt always ends.

    No signal reaches a socket on a worker thread, or a name lookup on any thread. So the call is
    made on a thread of its own, which is left to its next checkpoint or its client's timeout.
    """
    wait = Wait(what, pulse)
    given_up = threading.Event()
    try:
        return threads.result_of(threads.detached(work, given_up), wait.check)
    finally:
        given_up.set()
