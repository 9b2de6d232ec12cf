"""`main`, called from another program."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support import wheels


def test_main_works_from_another_thread(wb):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(wb, "audit", wheels.make()).result().exits(0, "audit passed")


def test_main_puts_back_what_it_sets(wb):
    def settings():
        handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
        return handlers, sys.getswitchinterval()

    before = settings()
    wb("audit", wheels.make()).exits(0)
    wb("audit", "gone.whl").exits(2)
    assert settings() == before
