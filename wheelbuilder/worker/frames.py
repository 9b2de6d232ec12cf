"""Read a stack: which lines are the program's own, and which errors it is ready for."""

import ast
import functools
import linecache
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from traceback import FrameSummary
from types import FrameType
from typing import Any

WORKER = f"{Path(__file__).parent}{os.sep}"
_INSTALLED = {"site-packages", "dist-packages"}
# What runs a program, and so has handlers for every error.
_MACHINERY = {"torch", "triton", "_pytest", "pluggy", __package__, *sys.stdlib_module_names}
_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex", "suppress")


def is_own(path: str, task: dict[str, Any]) -> bool:
    """Whether a file is the program's own: under its folder, and no part of an installation."""
    home, file = Path(task["home"]), Path(os.path.abspath(path))
    if path.startswith("<") or not file.is_relative_to(home):
        return False
    # A home folder may hold the Python, the cache and wheelbuilder itself as well.
    others = (sys.prefix, sys.base_prefix, task["cache"], WORKER)
    if any(file.is_relative_to(other) and not home.is_relative_to(other) for other in others):
        return False
    parts = file.relative_to(home).parts
    return not any(part.startswith(".") or part in _INSTALLED for part in parts)


def line_in(frames: Iterable[FrameSummary], task: dict[str, Any]) -> str:
    """The innermost of these frames that is the program's own, as `name.py:12: its text`."""
    for frame in reversed(list(frames)):
        if is_own(frame.filename, task):
            return f"{os.path.relpath(frame.filename, task['home'])}:{frame.lineno}: {frame.line}"
    return ""


def errors_handled_here() -> set[str]:
    """The kinds of error that a caller's `except` or `pytest.raises` names.

    `except Exception` does not count: it may only log the failure, and a pass would hide that.
    """
    names: set[str] = set()
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = frame.f_globals.get("__name__") or ""
        is_machinery = module.partition(".")[0] in _MACHINERY
        if not (is_machinery or frame.f_code.co_filename.startswith(WORKER)):
            for lines, kinds in _handlers_in(frame.f_code.co_filename):
                if frame.f_lineno in lines:
                    names |= kinds
        frame = frame.f_back
    return names


@functools.cache
def _handlers_in(path: str) -> list[tuple[range, set[str]]]:
    """For each block that is guarded, its lines and the errors that are named for it."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except SyntaxError:  # the file has changed since it was imported
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            caught = _names_in(handler.type for handler in node.handlers if handler.type)
            kinds = caught - {"Exception", "BaseException"}
        elif isinstance(node, ast.With):
            kinds = _names_in(item.context_expr for item in node.items)
            if kinds.isdisjoint(_EXPECTING):
                continue
        else:
            continue
        found.append((range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1), kinds))
    return found


def _names_in(trees: Iterable[ast.AST]) -> set[str]:
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return names | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
