"""Waiting for work on other threads."""

import signal
import threading
import time

import pytest

from wheelbuilder.base import threads


def test_results_come_in_order():
    with threads.Pool(3) as pool:
        assert list(pool.results(pow, [2, 3, 4], [5, 2, 0])) == [32, 9, 1]


def test_an_interrupt_that_does_not_wake_the_main_thread_still_ends_its_wait():
    finished = []

    def work(seconds):
        time.sleep(0.2)  # until the main thread waits
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        threads.pause(seconds)
        finished.append(seconds)

    with pytest.raises(KeyboardInterrupt), threads.Pool(1) as pool:
        list(pool.results(work, [30]))
    assert not finished
