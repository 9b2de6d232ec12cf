"""What Triton's build does with each file of its tree: copy it, ignore it, or compile with it."""

import re

# Where setup.py takes the wheel's packages from: a path in the tree, and its place in the wheel.
_PLACES = (
    (r"python/triton/(.*)", r"triton/\1"),
    (r"third_party/(amd|nvidia)/backend/(.*)", r"triton/backends/\1/\2"),
    (r"third_party/(?:amd|nvidia)/(language|tools)/(.*)", r"triton/\1/extra/\2"),
    (r"third_party/proton/proton/(.*)", r"triton/profiler/\1"),
)
# The way back, for the members that do not come from python/triton.
_ORIGINS = (
    (r"triton/backends/(amd|nvidia)/(.*)", r"third_party/\1/backend/\2"),
    (r"triton/(language|tools)/extra/(hip/.*)", r"third_party/amd/\1/\2"),
    (r"triton/(language|tools)/extra/(cuda/.*)", r"third_party/nvidia/\1/\2"),
    (r"triton/profiler/(.*)", r"third_party/proton/proton/\1"),
)
# Besides Python: what a back end compiles or links on the user's machine. The headers in
# backend/include ship too, but setup.py also has Proton compiled against them.
_RUN_TIME_SOURCES = re.compile(
    r"third_party/(amd|nvidia)/(backend/\w+\.c|backend/lib/[\w.]+\.bc|tools/\w+/\w+\.(c|cpp|h))"
)
_IGNORED = re.compile(
    r"""
    (docs|\.github|python/(test|tutorials|examples|triton_kernels))/.*
    | third_party/(amd|nvidia)/python/(test|examples)/.*
    | third_party/proton/(docs|tutorials)/.*
    # These folders also hold C++ and CMake files, which every build reads.
    | (test|third_party/proton/test)/.*\.(mlir|ll|py)
    | ([^/]+|third_party/\w+/README)\.md
    | \.gitignore | \.pre-commit-config\.yaml
    """,
    re.VERBOSE,
)


def place_in_wheel(path: str) -> str | None:
    """The member that a file becomes, if it ships as it is and nothing is compiled from it."""
    if not _is_plain(path) or not (path.endswith(".py") or _RUN_TIME_SOURCES.fullmatch(path)):
        return None
    for pattern, place in _PLACES:
        match = re.fullmatch(pattern, path)
        if match:
            return match.expand(place)
    return None


def place_in_tree(member: str) -> str:
    """The file that a member of the `triton` package is a copy of, if it is a copy."""
    for pattern, origin in _ORIGINS:
        match = re.fullmatch(pattern, member)
        if match:
            return match.expand(origin)
    return f"python/{member}"


def needs_compiler(path: str) -> bool:
    """Whether a change to a file may reach a binary. An unknown file may."""
    is_ignored = _is_plain(path) and _IGNORED.fullmatch(path)
    return not is_ignored and place_in_wheel(path) is None


def _is_plain(path: str) -> bool:
    """Whether a path means what it seems to, both in a folder and in a wheel."""
    has_odd_part = any(part in ("", ".", "..", ".git") for part in path.split("/"))
    return path.isprintable() and "\\" not in path and not has_odd_part
