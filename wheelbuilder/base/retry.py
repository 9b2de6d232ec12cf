"""The one way to try something again: a schedule of pauses, and a rule for what is worth it."""

import random
from collections.abc import Callable, Iterable
from typing import TypeVar

from wheelbuilder.base import console, threads
from wheelbuilder.base.errors import CouldNotRun, NotThere, Refused
from wheelbuilder.base.waiting import Stalled

T = TypeVar("T")


class TryAgain(CouldNotRun):
    """An attempt had no effect and may simply be repeated, as after a lost race.

    `pause` is the wait that the other side asked for. It takes the place of the schedule's.
    """

    def __init__(self, cause: str, remedy: str, pause: float | None = None) -> None:
        super().__init__(cause, remedy)
        self.pause = pause


def doubling(first: float, *, attempts: int, longest: float = float("inf")) -> list[float]:
    """The pauses between `attempts` attempts: each twice the last, up to `longest` seconds."""
    return [min(longest, first * 2**step) for step in range(attempts - 1)]


def jittered(pauses: Iterable[float]) -> list[float]:
    """A random share of each pause, so that rivals who collided once do not collide again."""
    return [random.uniform(0, pause) for pause in pauses]


def call(
    attempt: Callable[[], T],
    pauses: Iterable[float],
    *,
    on: type[CouldNotRun] = CouldNotRun,
    quiet: bool = False,
) -> T:
    """What `attempt` returns, calling it again after each pause for as long as it raises `on`.

    Once the pauses are used up, the last attempt's error is raised. NotThere and Refused are
    answers, which asking again would not change, so they are raised at once. So is Stalled,
    which has had all the time that the user allows.

    A compare-and-swap loop raises TryAgain when it loses, and passes `on=TryAgain`, `quiet=True`
    and `jittered` pauses.
    """
    for pause in pauses:
        try:
            return attempt()
        except (NotThere, Refused, Stalled):
            raise
        except on as error:
            if isinstance(error, TryAgain) and error.pause is not None:
                pause = error.pause
            if not quiet:
                console.say(f"    {error}; trying again in {pause:.3g} s")
        threads.pause(pause)
    return attempt()
