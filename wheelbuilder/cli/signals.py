"""End a command on a signal, wherever in the program the signal finds it.

A handler's exception is raised in whatever code is running. In a finaliser or a weak reference's
callback, as every import runs, Python drops it; in `__set_name__`, it becomes another error. So
the signal is also noted: that calls off the work at its next checkpoint, and decides how it ends.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NoReturn

from wheelbuilder.base import threads

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Any other handler is somebody's choice, and stays: `nohup` ignores SIGHUP, for one.
_UNCHOSEN = (signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def ending_the_command() -> Iterator[None]:
    """After a signal, the block ends with KeyboardInterrupt (SIGINT) or SystemExit (the others).

    It unwinds first, so that partial files and containers are removed. Only for the main thread.
    """
    received: list[int] = []
    called_off = threading.Event()
    report_dropped = sys.unraisablehook

    def handle(number: int, _: FrameType | None) -> NoReturn:
        received.append(number)
        if len(received) == 1:  # a second signal may find the first holding the event's lock
            called_off.set()
        _end(number)

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        is_ours = received and issubclass(dropped.exc_type, KeyboardInterrupt | SystemExit)
        if not is_ours:
            report_dropped(dropped)

    try:
        with ExitStack() as undo, threads.until(called_off):
            undo.callback(setattr, sys, "unraisablehook", report_dropped)
            sys.unraisablehook = on_dropped
            for number in _ENDING:
                if signal.getsignal(number) in _UNCHOSEN:
                    undo.callback(signal.signal, number, signal.getsignal(number))
                    signal.signal(number, handle)
            yield
    finally:
        if received:
            _end(received[0])


def _end(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
