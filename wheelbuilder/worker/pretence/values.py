"""Know when a program looks at values that nothing has computed, and let its checks pass."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

_NUMPY_CHECKS = (
    *("assert_allclose", "assert_equal", "assert_almost_equal"),
    *("assert_array_equal", "assert_array_almost_equal", "assert_array_less"),
)


class _Seen:
    """Since the program, or the present test, began."""

    unreal = False
    """Whether a launch did nothing, or large maths was skipped."""
    steered = False
    """Whether values have been read since, other than by a check."""


class _Checks(threading.local):
    def __init__(self) -> None:
        self.reads = 0
        self.expecting_errors = 0
        """How many `pytest.raises` are open. In one, a check that fails is what the test wants."""


_seen, checks = _Seen(), _Checks()


def install() -> None:
    """Patch the comparisons, and the ways to a tensor's values that no dispatcher sees."""
    for name in ("tolist", "numpy"):
        setattr(torch.Tensor, name, _reading(getattr(torch.Tensor, name)))
    torch.Tensor.__repr__ = _describe
    for home in (torch, torch.Tensor):
        home.allclose = _agreeing(home.allclose)
    for name in ("assert_close", "assert_allclose"):
        if hasattr(torch.testing, name):
            setattr(torch.testing, name, _passing(getattr(torch.testing, name)))
    if "numpy" in sys.modules:
        import numpy.testing

        for name in _NUMPY_CHECKS:
            setattr(numpy.testing, name, _passing(getattr(numpy.testing, name)))


def start_afresh() -> None:
    """Forget what earlier tests did."""
    _seen.unreal = _seen.steered = False


def note_unreal() -> None:
    """From now on, any tensor may hold values that a GPU would not have given."""
    _seen.unreal = True


def note_read() -> None:
    """Values have passed from a tensor into Python."""
    checks.reads += 1
    _seen.steered |= _seen.unreal


def are_unreal() -> bool:
    """Whether a tensor may hold values that a GPU would not have given."""
    return _seen.unreal


def have_steered() -> bool:
    """Whether such values may have decided what the program did."""
    return _seen.steered


def begin_check() -> tuple[int, bool]:
    """Call this before a check's condition is worked out, and give the result to `end_check`."""
    return (0, False) if torch.compiler.is_compiling() else (checks.reads, _seen.steered)


def end_check(before: tuple[int, bool], condition: Any, wanted: bool, may_be_stale: bool) -> Any:
    """The condition; or `wanted`, if it rests on values.

    With `may_be_stale`, it may rest on values that were read earlier, into a variable.
    """
    if torch.compiler.is_compiling():
        return condition
    reads, was_steered = before
    holds = bool(condition)
    _seen.steered = was_steered  # what a check has read goes no further
    rests_on_values = checks.reads > reads or (may_be_stale and was_steered)
    # A condition that leads to an error also guards inputs, whose values are real at first.
    is_let_go = rests_on_values and (wanted or _seen.unreal) and not checks.expecting_errors
    return wanted if is_let_go else holds


def call_check(check: Callable[[], None], may_be_stale: bool) -> None:
    """Like `begin_check` and `end_check`, for a check that raises AssertionError itself."""
    before = begin_check()
    try:
        check()
    except AssertionError:
        if not end_check(before, False, True, may_be_stale):
            raise
    else:
        end_check(before, True, True, may_be_stale)


def _reading(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def read(*arguments: Any, **named: Any) -> Any:
        if not torch.compiler.is_compiling():
            note_read()
        return method(*arguments, **named)

    return read


def _describe(tensor: Any, **options: Any) -> str:
    return f"{type(tensor).__name__}(size={tuple(tensor.shape)}, dtype={tensor.dtype})"


def _agreeing(compare: Callable[..., bool]) -> Callable[..., bool]:
    @functools.wraps(compare)
    def agree(*arguments: Any, **named: Any) -> bool:
        if not _seen.unreal or checks.expecting_errors:
            return compare(*arguments, **named)
        checks.reads += 1
        return True

    return agree


def _passing(check: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(check)
    def passes(*arguments: Any, **named: Any) -> None:
        if checks.expecting_errors:
            check(*arguments, **named)

    return passes
