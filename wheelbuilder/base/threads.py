"""The thread pool that all of wheelbuilder uses."""

import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Pool(ThreadPoolExecutor):
    """A pool whose work reports its progress to wherever its caller's goes.

    `console` keeps that in a context variable, and a plain pool's threads inherit none.
    """

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Schedule `work` in a copy of the caller's context."""
        context = contextvars.copy_context()
        return super().submit(lambda: context.run(work, *args, **kwargs))
