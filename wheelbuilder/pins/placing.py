"""Work out which files of Triton's tree a diff means, whatever folder it was made in.

A diff's names may start above the top of the tree (`old/triton/python/...`), at it, or below it
(`git diff --relative`). A *placement* is one way to read them: an old and a new path for each file.
"""

import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from wheelbuilder.pins import shipping
from wheelbuilder.pins.diffs import FileDiff

Placement = tuple[tuple[str, str], ...]

# What lies at the top of Triton's tree.
_TOP = frozenset(
    """
    .github .gitignore .pre-commit-config.yaml CMakeLists.txt LICENSE MANIFEST.in Makefile README.md
    bin cmake docs examples include lib pyproject.toml python scripts setup.py test third_party
    unittest utils
    """.split()  # noqa: SIM905
)
# Several of those names recur further down. These do not.
_ONLY_AT_TOP = ("python/triton/", "third_party/")
# The folders in which a diff may have been made that changes more than Python, and needs no
# compiler. `python/triton` stands for every folder that has only Python.
_HOTFIX_FOLDERS = (
    "python",
    "python/triton",
    "third_party",
    "third_party/amd",
    "third_party/amd/backend",
)


@dataclass(frozen=True)
class _Guess:
    """`depth` counts the folders of the diffs' own names that the placement accounts for."""

    placement: Placement
    depth: int
    is_whole: bool
    """Whether no folder had to be supplied."""

    @property
    def rank(self) -> tuple[int, bool]:
        return self.depth, self.is_whole


def obstacle(diffs: Sequence[FileDiff]) -> str | None:
    """A file that keeps the diffs from being applied to a wheel, as far as their names tell."""
    from_top = _from_top(diffs)
    possible = from_top or [guess.placement for guess in _elsewhere(diffs, _HOTFIX_FOLDERS)]
    if any(_obstacle(diffs, placement) is None for placement in possible):
        return None
    plain = (from_top or _spellings(diffs))[0]
    # Some of the names may be harmless wherever they lie, and must not be blamed.
    others = (path for path in paths_of(plain) if not path.endswith(".py"))
    suspects = [] if from_top else list(filter(shipping.needs_compiler, others))
    return next(iter(suspects), None) or _obstacle(diffs, plain) or plain[0][0]


def fitting(diffs: Sequence[FileDiff], tree: Collection[str], *, is_wheel: bool) -> list[Placement]:
    """The likeliest placements whose files are in a tree; none if it lacks them.

    With `is_wheel`, the tree has only the files that ship, and placements that need a compiler
    are left out.
    """
    folders = {"", *chain.from_iterable(map(_folders_above, tree))}

    def known(paths: list[str]) -> list[str]:
        """Those of which the tree can tell whether they exist."""
        return [path for path in paths if not is_wheel or shipping.place_in_wheel(path)]

    def is_possible(placement: Placement) -> bool:
        has_its_files = all(path in tree for path in known(_read_by(diffs, placement)))
        return has_its_files and not (is_wheel and _obstacle(diffs, placement))

    def is_borne_out(placement: Placement) -> bool:
        """Whether the tree speaks for it. Where every file is new, only their folders can."""
        paths = known(paths_of(placement))
        has_its_folders = bool(paths) and all(posixpath.dirname(p) in folders for p in paths)
        return has_its_folders or bool(known(_read_by(diffs, placement)))

    from_top = _from_top(diffs)
    if plain := next(filter(is_possible, from_top), None):
        return [plain]
    # A name that seems to start at the top is never shortened, as it could then hit a namesake.
    guesses = _below(from_top, folders) if from_top else _elsewhere(diffs, folders)
    good = [g for g in guesses if is_possible(g.placement) and is_borne_out(g.placement)]
    if good:
        best = max(guess.rank for guess in good)
        return list(dict.fromkeys(guess.placement for guess in good if guess.rank == best))
    # The tree cannot speak for a new package, nor a wheel for tests and tutorials.
    for guess in _below(_spellings(diffs), ["", "python"]):
        if _obstacle(diffs, guess.placement) is None and is_possible(guess.placement):
            return [guess.placement]
    return []


def paths_of(placement: Placement) -> list[str]:
    """Each file that is read or written."""
    return list(dict.fromkeys(chain.from_iterable(placement)))


def named(diffs: Sequence[FileDiff]) -> list[str]:
    """The files as a person would read the diffs, for a message."""
    return paths_of((_from_top(diffs) or _spellings(diffs))[0])


def _obstacle(diffs: Sequence[FileDiff], placement: Placement) -> str | None:
    for diff, (old, new) in zip(diffs, placement, strict=True):
        # A wheel has only one end of a move into or out of the files that ship.
        crosses = bool(shipping.place_in_wheel(old)) != bool(shipping.place_in_wheel(new))
        if diff.is_link or shipping.needs_compiler(old):
            return old
        if shipping.needs_compiler(new):
            return new
        if crosses:
            return old
    return None


def _spellings(diffs: Sequence[FileDiff]) -> list[Placement]:
    """The names by what their two sides share, by the new side, and by the old.

    Either side may be a copy with a name of its own, such as `core.py.orig` or `/tmp/mended.py`.
    """
    sides = [
        [(diff.old, diff.new)] * 3 if diff.moves else [(name, name) for name in _names(diff)]
        for diff in diffs
    ]
    return list(dict.fromkeys(zip(*sides, strict=True)))


def _names(diff: FileDiff) -> tuple[str, str, str]:
    old, new = (_parts(name) for name in (diff.old, diff.new))
    # git's prefixes are one letter each: `a` and `b`, or with diff.mnemonicPrefix others.
    if len(old) > 1 and len(old[0]) == 1 and len(new) > 1 and len(new[0]) == 1:
        old, new = old[1:], new[1:]
    shared: list[str] = []
    for one, other in zip(reversed(old), reversed(new), strict=False):
        if one != other:
            break
        shared.insert(0, one)
    return "/".join(shared or new), "/".join(new), "/".join(old)


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _from_top(diffs: Sequence[FileDiff]) -> list[Placement]:
    """The spellings that start at the top of the tree by the look of them, the surest first."""
    shared, *sides = _spellings(diffs)

    def is_certain(placement: Placement) -> bool:
        return any(path.startswith(_ONLY_AT_TOP) for path in paths_of(placement))

    def is_likely(placement: Placement) -> bool:
        paths = paths_of(placement)
        # A copy in a folder called `test` or `docs` must not get the patch passed over.
        if placement != shared and not any(map(shipping.needs_compiler, paths)):
            return False
        # Nothing could place a new file with a bare name, so it is taken at its word.
        is_bare = not _read_by(diffs, placement) and not any("/" in path for path in paths)
        return is_bare or all(path.partition("/")[0] in _TOP for path in paths)

    certain = list(filter(is_certain, [shared, *sides]))
    return certain or list(filter(is_likely, [*sides, shared]))


def _elsewhere(diffs: Sequence[FileDiff], folders: Collection[str]) -> Iterator[_Guess]:
    """Every way to read names that start above the top of the tree, or in one of its folders."""
    spellings = _spellings(diffs)
    yield from _below(spellings, folders)
    for spelling in spellings:
        for count in range(min(path.count("/") for path in paths_of(spelling)) + 1):
            short = _mapped(spelling, partial(_without_folders, count))
            yield _Guess(short, _depth(short), is_whole=True)
            # The diff may be of an installed Triton, whose back ends lie elsewhere.
            if all(path.startswith("triton/") for path in paths_of(short)):
                yield _Guess(_mapped(short, shipping.place_in_tree), _depth(short), is_whole=True)


def _below(spellings: Sequence[Placement], folders: Collection[str]) -> Iterator[_Guess]:
    for spelling in spellings:
        for folder in sorted(folders):
            placement = _mapped(spelling, partial(posixpath.join, folder))
            yield _Guess(placement, _depth(spelling), is_whole=False)


def _mapped(placement: Placement, change: Callable[[str], str]) -> Placement:
    return tuple((change(old), change(new)) for old, new in placement)


def _without_folders(count: int, path: str) -> str:
    return path.split("/", count)[-1]


def _depth(placement: Placement) -> int:
    return sum(new.count("/") for _, new in placement)


def _read_by(diffs: Sequence[FileDiff], placement: Placement) -> list[str]:
    """The files that must be there beforehand. A series of commits may make its own."""
    needed, written = [], set()
    for diff, (old, new) in zip(diffs, placement, strict=True):
        if not diff.creates and old not in written:
            needed.append(old)
        written.add(new)
    return needed


def _folders_above(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
