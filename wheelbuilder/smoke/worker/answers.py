"""The files through which a worker answers: NAME.json, and NAME.log for what it printed."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ORDER = "order.json"
READY = "ready"
ABOUT = "about"
JOURNAL = "kernels.jsonl"
ALIVE = ".alive"
_sign_of_life: Path | None = None


def give(folder: Path, name: str, work: Callable[..., dict[str, Any]], *arguments: Any) -> bool:
    """Do a piece of work and write its answer; return whether it raised nothing."""
    global _sign_of_life
    _sign_of_life = folder / f"{name}{ALIVE}"
    _print_to(folder / f"{name}.log")
    started = time.monotonic()
    answer: dict[str, Any]
    try:
        answer = {"values": work(*arguments)}
    except Exception as error:
        answer = {"error": root_cause(error)}
    sys.stdout.flush()
    sys.stderr.flush()
    write(folder, name, {**answer, "seconds": round(time.monotonic() - started, 1)})
    return "error" not in answer


def show_life() -> None:
    """Say that the task under way is getting on, so that its time starts again."""
    if _sign_of_life is not None:
        _sign_of_life.touch()


def last_sign_of_life(path: Path) -> float:
    """When `show_life` last touched a file; 0 if never."""
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


def write(folder: Path, name: str, answer: dict[str, Any]) -> None:
    """Write an answer, so that a reader sees it whole or not at all."""
    partial = folder / f"{name}.partial"
    partial.write_text(json.dumps(answer))
    partial.replace(folder / f"{name}.json")


def root_cause(error: BaseException) -> str:
    """One line. Triton wraps the error that says what is wrong in one that quotes the kernel."""
    while error.__cause__ is not None:
        error = error.__cause__
    message = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: {message.strip()}"


def _print_to(log: Path) -> None:
    """Redirect the descriptors themselves: LLVM and the C compiler do not go through Python."""
    with log.open("wb") as stream:
        os.dup2(stream.fileno(), sys.stdout.fileno())
        os.dup2(stream.fileno(), sys.stderr.fileno())
