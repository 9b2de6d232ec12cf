"""Hotfixes: bring upstream's wheel to the pinned commit and its patches, with no compiler."""

import hashlib
import stat
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from wheelbuilder.base import cache, console, files, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.code_key import code_key
from wheelbuilder.base.errors import CheckFailed
from wheelbuilder.base.git import blob_hash
from wheelbuilder.handoff import TritonWheel
from wheelbuilder.origins import since_release, upstream
from wheelbuilder.origins.since_release import Difference, SinceRelease
from wheelbuilder.pins import patches, shipping, tree
from wheelbuilder.pins.model import TritonPins
from wheelbuilder.records.build_record import Change, ChangedFile, Hotfix, Input
from wheelbuilder.wheel.archive import Wheel, is_executable, open_wheel
from wheelbuilder.wheel.edit import NewFile

_ABOUT = "commits.json"


@dataclass(frozen=True)
class Plan:
    """All that turns the wheels of `release` into those of the pins.

    `commits` is what the commits since then change; `blobs` holds the new contents, by git's hash.
    """

    release: str
    version: str
    patches: tuple[patches.Patch, ...]
    commits: SinceRelease
    blobs: Path | None

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The patches, as the build record lists them."""
        return tuple(Input("patch", patch.name, patch.sha256) for patch in self.patches)

    @property
    def key(self) -> str:
        """A hash of all that decides the result, besides the wheel."""
        return cache.key(self.release, self.inputs, self.commits, code_key(__name__))

    def applied_to(self, triton: TritonWheel, store: Cache) -> TritonWheel:
        """The wheel with the members to replace, and the record of that."""
        paths = [difference.path for difference in self.commits.shipped]
        paths += [path for patch in self.patches for path in patch.paths]
        members = {path: place for path in paths if (place := shipping.place_in_wheel(path))}
        with open_wheel(triton.path) as wheel, store.scratch() as folder, console.step("Hotfix"):
            before = {path: _member(wheel, member) for path, member in members.items()}
            after = self._patched(self._at_commit(before), folder)
        changed = sorted((members[path], path) for path in members if after[path] != before[path])
        if tree.VERSION_FILE in members:
            self._check_version(before[tree.VERSION_FILE], after[tree.VERSION_FILE])
        listed = tuple(_describe(member, before[path], after[path]) for member, path in changed)
        summary = text.some([f"{file.change} {file.name}" for file in listed])
        console.say(f"    {summary or 'no file that ships is changed'}")
        return replace(
            triton,
            inputs=(*triton.inputs, *self.inputs),
            hotfix=Hotfix(self.release, listed),
            changes={member: after[path] for member, path in changed},
        )

    def _at_commit(self, released: Mapping[str, NewFile | None]) -> dict[str, NewFile | None]:
        result = dict(released)
        for difference in self.commits.shipped:
            old = released[difference.path]
            if (blob_hash(old.read()) if old else None) != difference.old:
                raise CheckFailed(
                    f"the prebuilt wheel and {self.release[:10]} differ in {difference.path}",
                    "Run `wheelbuilder pins check`, or build with --from-source.",
                )
            result[difference.path] = None
            if difference.new and self.blobs:
                content = (self.blobs / difference.new).read_bytes()
                result[difference.path] = NewFile(content, difference.executable)
        return result

    def _patched(self, start: dict[str, NewFile | None], folder: Path) -> dict[str, NewFile | None]:
        """Lay the files out as in Triton's tree, so that git applies the patches as they are."""
        if not self.patches:
            return start
        for path, file in start.items():
            if file:
                files.write(folder / path, file.read())
                (folder / path).chmod(0o755 if file.executable else 0o644)
        git = patches.workplace(folder)
        for patch in self.patches:
            patch.apply(git, leave_out=[path for path in patch.paths if path not in start])
        return {path: _on_disk(folder / path) for path in start}

    def _check_version(self, before: NewFile | None, after: NewFile | None) -> None:
        def version_in(file: NewFile | None) -> str:
            return tree.version(lambda _: file.read() if file else None, "the hotfix")

        if version_in(after) not in (version_in(before), self.version):
            raise CheckFailed(
                f"the hotfix makes Triton {self.version} call itself {version_in(after)}",
                "Leave __version__ as it is, and set wheel.local in the pin file.",
            )


def plan(triton: TritonPins, store: Cache) -> Plan | None:
    """The hotfix of pins that can use their prebuilt wheels; None if those need no change."""
    assert triton.prebuilt is not None
    release = triton.prebuilt.commit
    if release == triton.commit and not triton.patches:
        return None
    commits, blobs = SinceRelease(), None
    if release != triton.commit:
        commits, blobs = _commits(triton, release, store)
    return Plan(release, triton.version, tuple(map(patches.read, triton.patches)), commits, blobs)


def settled(triton: TritonPins, store: Cache) -> tuple[TritonPins, str | None]:
    """The pins with `hotfixed_to` as the repository bears out, and why they compile, if they do."""
    wheels = triton.prebuilt
    if wheels is None:
        return triton, None
    reason = patches.why_compile(triton.patches)
    if reason or wheels.commit == triton.commit:
        return triton, reason
    reason = _commits(triton, wheels.commit, store)[0].why_compile
    wheels = replace(wheels, hotfixed_to="" if reason else triton.commit)
    return replace(triton, prebuilt=wheels), reason


def _commits(triton: TritonPins, release: str, store: Cache) -> tuple[SinceRelease, Path]:
    """What the commits change, and the folder of new contents. Once cached, it needs no clone."""

    def make(folder: Path) -> None:
        with upstream.opened(triton.repository, store) as history:
            found = since_release.compare(history, release, history.resolve(triton.commit))
            for blob in filter(None, (difference.new for difference in found.shipped)):
                files.write(folder / blob, history.git.run("cat-file", "blob", blob).stdout)
        files.write(folder / _ABOUT, files.json_bytes(asdict(found)))

    folder = store.entry("hotfix", cache.key(release, triton.commit, code_key(__name__)), make)
    about = files.read_json(folder / _ABOUT)
    shipped = tuple(Difference(**fields) for fields in about["shipped"])
    return SinceRelease(shipped, about["why_compile"]), folder


def _member(wheel: Wheel, name: str) -> NewFile | None:
    member = wheel.files.get(name)
    return NewFile(wheel.read(member), is_executable(member)) if member else None


def _on_disk(path: Path) -> NewFile | None:
    if not path.is_file():
        return None
    return NewFile(path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))


def _describe(member: str, before: NewFile | None, after: NewFile | None) -> ChangedFile:
    if after is None:
        return ChangedFile(member, Change.DELETED, "")
    change = Change.MODIFIED if before else Change.ADDED
    return ChangedFile(member, change, hashlib.sha256(after.read()).hexdigest())
