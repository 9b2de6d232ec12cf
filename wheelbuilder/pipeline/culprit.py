"""Search for the first bad commit, resuming an interrupted search of the same question."""

from collections.abc import Sequence
from dataclasses import dataclass

from wheelbuilder.base import cache
from wheelbuilder.bisection.search import Bisection, Search
from wheelbuilder.origins import upstream
from wheelbuilder.pipeline.build import Builder
from wheelbuilder.pipeline.commit_tests import Tester
from wheelbuilder.pipeline.smoke import Smoker


@dataclass(frozen=True)
class BisectRequest:
    """With no `command`, the test is the build's gates. `build` gives the command a wheel."""

    good: str
    bad: str
    command: Sequence[str] = ()
    build: bool = False
    restart: bool = False


def find(request: BisectRequest, builder: Builder, smoker: Smoker) -> Bisection:
    """Bisect the pin set's repository."""
    store = builder.toolchain.cache
    with upstream.opened(builder.pins.triton.repository, store, use="bisect") as history:
        good, bad = history.resolve(request.good), history.resolve(request.bad)
        # Earlier verdicts hold only if everything that could sway them is the same.
        test = (
            builder.pins,
            builder.request,
            smoker.plan,
            smoker.torch_from,
            request.command,
            request.build,
        )
        state = store.folder("bisect") / f"{cache.key(good, bad, *test)}.json"
        if request.restart:
            state.unlink(missing_ok=True)
        tester = Tester(history, builder, smoker, request.command, request.build)
        return Search(history, tester, state).run(good, bad)
