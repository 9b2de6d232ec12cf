"""What a workload did, written as it happens by each of its threads and processes.

Nothing is held in memory, so the journal is whole however the program ends.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_EVENTS = "journal.jsonl"
_LAUNCHES = "launches"
_TURN = "turn.lock"


@dataclass(frozen=True)
class Journal:
    """The journal in one task's folder."""

    folder: Path

    def note(self, **event: Any) -> None:
        """Add an event: facts of a `kernel`, an `error`, or a file that was `read` or `written`."""
        self._append(_EVENTS, json.dumps(event).encode() + b"\n")

    def count_launch(self) -> None:
        """Note that a kernel was launched."""
        self._append(_LAUNCHES, b".")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other process of the workload is compiling."""
        with (self.folder / _TURN).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing would leave it to a fork that has a copy

    @property
    def launches(self) -> int:
        """How many kernels were launched."""
        path = self.folder / _LAUNCHES
        return path.stat().st_size if path.exists() else 0

    def all_of(self, key: str) -> list[Any]:
        """This key's value in each event that has it, in order."""
        return [event[key] for event in self._events() if key in event]

    def kernels(self) -> dict[str, dict[str, Any]]:
        """The latest facts of each kernel, by its label, in the order of first use."""
        merged: dict[str, dict[str, Any]] = {}
        for event in self._events():
            if "kernel" in event:
                merged.setdefault(event["kernel"], {}).update(event)
        return merged

    def _events(self) -> list[dict[str, Any]]:
        path = self.folder / _EVENTS
        # The last line is empty, or was cut short by a kill.
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def _append(self, name: str, data: bytes) -> None:
        # One write in append mode, so that the events of two processes never mix.
        descriptor = os.open(self.folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            os.write(descriptor, data)
        finally:
            os.close(descriptor)
