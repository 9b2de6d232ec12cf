"""A hash of the code behind a cached result, so that a fix never returns a stale one.

It is derived from the import statements, as a list that is kept by hand goes stale.
"""

import ast
import functools
import importlib.util
import re
import textwrap
from pathlib import Path

from wheelbuilder.base import cache, files

ROOT = Path(__file__).parent.parent.parent
"""The folder that holds the `wheelbuilder` package."""

# Parsing whole files would take longer than the rest of a build that has nothing to do.
_OWN_IMPORT = re.compile(
    r"^[ \t]*(?:import wheelbuilder.*|from (?:wheelbuilder|\.)[\w.]* import (?:\([^)]*\)|.*))",
    re.MULTILINE,
)
_sha256 = functools.cache(files.sha256)  # the keys of one command share most of their files


@functools.cache
def code_key(*names: str) -> str:
    """The hash of these modules, or whole packages, and of all that they import."""
    return cache.key([(str(path.relative_to(ROOT)), _sha256(path)) for path in covered(*names)])


def covered(*names: str) -> list[Path]:
    """The source files that `code_key` hashes, and the data files that lie beside them."""
    waiting: list[Path] = []
    for name in names:
        path = ROOT.joinpath(*name.split("."))
        if path.is_dir():
            waiting += path.rglob("*.py")
        else:
            waiting += _files_run_by(name)
    reached: set[Path] = set()
    while waiting:
        source = waiting.pop()
        if source not in reached:
            reached.add(source)
            waiting += [path for name in _imports(source) for path in _files_run_by(name)]
    folders = {source.parent for source in reached}
    data = {path for folder in folders for path in folder.iterdir() if _is_data(path)}
    return sorted(reached | data)


@functools.cache
def _imports(source: Path) -> tuple[str, ...]:
    """The dotted names that a file imports, in functions too. Some are not modules."""
    package = ".".join(source.relative_to(ROOT).parent.parts)
    names = []
    for statement in _OWN_IMPORT.findall(source.read_text(encoding="utf-8")):
        node = ast.parse(textwrap.dedent(statement)).body[0]
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            # Each name may be a submodule. One that is not matches no file later on.
            names += [f"{module}.{alias.name}" for alias in node.names]
    return tuple(names)


@functools.cache
def _files_run_by(name: str) -> tuple[Path, ...]:
    """What importing a dotted name executes: each package on the way, and then the module."""
    candidates = []
    path = ROOT
    for part in name.split("."):
        path /= part
        candidates += [path / "__init__.py", path.with_suffix(".py")]
    return tuple(filter(Path.is_file, candidates))


def _is_data(path: Path) -> bool:
    return path.suffix in (".toml", ".html", ".css", ".json", ".h", ".lock", ".txt", ".gz")
