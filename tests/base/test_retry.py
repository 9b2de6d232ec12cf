"""Trying again."""

import pytest

from wheelbuilder.base import retry
from wheelbuilder.base.errors import BadInput, CouldNotRun, NotThere, Refused


def failing(*errors):
    """An attempt that raises these errors in turn, and then succeeds."""
    waiting = list(errors)

    def attempt():
        if waiting:
            raise waiting.pop(0)
        return "done"

    return attempt


def test_the_last_error_is_raised_with_no_pause_after_it(no_waiting):
    attempt = failing(*(CouldNotRun(f"fault {number}", "") for number in range(9)))
    with pytest.raises(CouldNotRun, match="fault 3"):
        retry.call(attempt, retry.doubling(1, attempts=4, longest=3))
    assert no_waiting == [1, 2, 3]


@pytest.mark.parametrize("kind", [NotThere, Refused, BadInput])
def test_an_answer_is_not_asked_for_again(kind, no_waiting):
    with pytest.raises(kind):
        retry.call(failing(kind("no", "")), [1, 2])
    assert no_waiting == []


def test_a_requested_pause_replaces_the_scheduled_one(no_waiting):
    attempt = failing(retry.TryAgain("busy", "", pause=7), retry.TryAgain("busy", ""))
    assert retry.call(attempt, [1, 2]) == "done"
    assert no_waiting == [7, 2]


def test_lost_races_are_repeated_quietly_and_other_faults_are_not(no_waiting, capsys):
    attempt = failing(*[retry.TryAgain("lost", "")] * 20, CouldNotRun("the disk is full", ""))
    pauses = retry.jittered(retry.doubling(1, attempts=100, longest=1))
    with pytest.raises(CouldNotRun, match="disk"):
        retry.call(attempt, pauses, on=retry.TryAgain, quiet=True)
    assert len(set(no_waiting)) == 20 and max(no_waiting) <= 1
    assert capsys.readouterr().err == ""
