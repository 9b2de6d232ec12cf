"""Compile a program's own code so that its checks of values do not stop it.

`assert error < 0.01` cannot hold when no kernel has run. `assert out.shape == (4, 8)` can, and
stays as it is. The files are never changed, and no bytecode is written beside them.
"""

import ast
import builtins
import re
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from . import values

_BEGIN, _END, _CALL = "__begin_check__", "__end_check__", "__call_check__"
# What is as true here as on a GPU.
_FACTS = {
    *("shape", "size", "ndim", "dim", "numel", "stride", "is_contiguous", "dtype", "device"),
    *("requires_grad", "asm", "metadata", "n_regs", "n_spills", "isinstance", "hasattr"),
}
_IDENTITY_AND_MEMBERSHIP = (ast.Is, ast.IsNot, ast.In, ast.NotIn)
_UNITTEST = re.compile(r"assert(True|False|\w*(Equal|Less|Greater|Close)\w*)")
_NOT_IN_A_LAMBDA = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
_WAYS_OUT = {"exit", "fail"}  # as in `sys.exit(1)` and `pytest.fail(...)`


def install(is_own: Callable[[str], bool]) -> None:
    """From now on, compile each module whose file `is_own` with `compiled`."""
    setattr(builtins, _BEGIN, values.begin_check)
    setattr(builtins, _END, values.end_check)
    setattr(builtins, _CALL, values.call_check)
    get_code = SourceFileLoader.get_code

    def get_lenient_code(loader: Any, name: str) -> Any:
        if is_own(loader.path):
            return compiled(loader.get_data(loader.path), loader.path)
        return get_code(loader, name)

    SourceFileLoader.get_code = get_lenient_code  # type: ignore[method-assign, assignment]


def compiled(source: bytes, path: str) -> CodeType:
    """A module's code, with its checks passed through `values.end_check`."""
    tree = _Lenient().visit(ast.parse(source, path))
    code: CodeType = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    return code


class _Lenient(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        node.test = _as_a_check(node.test, wanted=True, may_be_stale=not _is_fact(node.test))
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        """So is unittest's `self.assertLess(error, 0.01)`."""
        call = node.value
        if not (isinstance(call, ast.Call) and _UNITTEST.fullmatch(_name_of(call.func))):
            return node
        if any(isinstance(part, _NOT_IN_A_LAMBDA) for part in ast.walk(call)):
            return node
        later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), call)
        is_stale = ast.Constant(not _is_fact(call))
        node.value = ast.copy_location(
            ast.Call(ast.Name(_CALL, ast.Load()), [later, is_stale], []), call
        )
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        """`if error > 0.01: raise ...` is a check too."""
        self.generic_visit(node)
        last = node.body[-1]
        if _ends_the_program(last):
            # Any other error may be a guard of arguments, which has nothing to do with values.
            is_verdict = not isinstance(last, ast.Raise) or "AssertionError" in _names_in(last)
            may_be_stale = is_verdict and not _is_fact(node.test)
            node.test = _as_a_check(node.test, wanted=False, may_be_stale=may_be_stale)
        return node


def _as_a_check(test: ast.expr, *, wanted: bool, may_be_stale: bool) -> ast.expr:
    begun = ast.Call(ast.Name(_BEGIN, ast.Load()), [], [])
    arguments = [begun, test, ast.Constant(wanted), ast.Constant(may_be_stale)]
    return ast.copy_location(ast.Call(ast.Name(_END, ast.Load()), arguments, []), test)


def _ends_the_program(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        is_success = not call.args or getattr(call.args[0], "value", None) == 0
        return _name_of(call.func) in _WAYS_OUT and not is_success
    return isinstance(statement, ast.Raise)


def _is_fact(test: ast.expr) -> bool:
    """Whether a condition speaks of shapes, types, compiled code or the like."""
    compares_objects = any(isinstance(node, _IDENTITY_AND_MEMBERSHIP) for node in ast.walk(test))
    return compares_objects or not _FACTS.isdisjoint(_names_in(test))


def _names_in(tree: ast.AST) -> set[str]:
    return set(map(_name_of, ast.walk(tree)))


def _name_of(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
