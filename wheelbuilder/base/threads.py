"""The thread pool that all of wheelbuilder uses, and how its work is called off.

Python gives signals to the main thread alone. So work on another thread never blocks for long:
it calls `checkpoint` or `pause`, which raise once nobody wants its result. The main thread
waits for that work through `result_of`.
"""

import contextvars
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

POLL_SECONDS = 0.1
"""The longest that a thread may block between two checkpoints."""

# One event for each caller above this thread; any of them may give up.
_given_up: contextvars.ContextVar[tuple[threading.Event, ...]] = contextvars.ContextVar(
    "given_up", default=()
)


class Abandoned(BaseException):
    """Unwinds work whose caller has failed or was interrupted. It is no error."""


def checkpoint() -> None:
    """Raise Abandoned if nobody waits for this thread's work any more."""
    if any(event.is_set() for event in _given_up.get()):
        raise Abandoned


@contextmanager
def until(given_up: threading.Event) -> Iterator[None]:
    """Once the event is set, abandon this block's work, on this thread and on those it starts."""
    token = _given_up.set((*_given_up.get(), given_up))
    try:
        yield
    finally:
        _given_up.reset(token)


def pause(seconds: float) -> None:
    """Sleep, unless the work is abandoned meanwhile."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        checkpoint()
        time.sleep(min(POLL_SECONDS, seconds))


def result_of(work: Future[T], check: Callable[[], None] = checkpoint) -> T:
    """The work's result, unless an interrupt comes first or `check` raises.

    `Future.result` alone can miss an interrupt. A signal that comes just before a thread blocks,
    or that the kernel gives to another thread, is only noted, and acted on when the wait ends.
    """
    while not wait([work], POLL_SECONDS).done:
        check()
    return work.result()


def _context_until(given_up: threading.Event) -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(_given_up.set, (*_given_up.get(), given_up))
    return context


def detached(work: Callable[[], T], given_up: threading.Event) -> Future[T]:
    """Start work that may block beyond any checkpoint, on a thread that nothing waits for."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=_context_until(given_up).run, args=(run,), daemon=True).start()
    return outcome


class Pool(ThreadPoolExecutor):
    """A pool whose work reports its progress to wherever its caller's goes.

    `console` keeps that in a context variable, and a plain pool's threads inherit none.
    An exception that leaves the pool's `with` block abandons the work in it.
    """

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        self._given_up = threading.Event()

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `work` in a copy of the caller's context."""
        context = _context_until(self._given_up)
        return super().submit(lambda: context.run(work, *args, **kwargs))

    def results(self, work: Callable[..., T], *arguments: Iterable[object]) -> Iterator[T]:
        """As `map`, but waiting through `result_of`.

        All the work is submitted at once. Results, and the first exception, come in its order.
        """
        tasks = [self.submit(work, *row) for row in zip(*arguments, strict=True)]
        return map(result_of, tasks)

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        failed = error_type is not None
        if failed:
            self._given_up.set()
        self.shutdown(cancel_futures=failed)
