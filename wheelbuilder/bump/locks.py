"""Bring what a pin set locks up to date: LLVM archives, the runtime's source, the toolchain."""

from collections.abc import Sequence
from dataclasses import replace

from wheelbuilder.base import console, download
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import CouldNotRun, NotThere
from wheelbuilder.elf.policy import version_order
from wheelbuilder.origins import pinned
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import RocmPins, RuntimeSource
from wheelbuilder.pins.tree import Archive
from wheelbuilder.toolchain import lock, recipes
from wheelbuilder.toolchain.recipes import Recipe


def archives(wanted: Sequence[Archive], pins: Pins, store: Cache) -> dict[str, str]:
    """Each archive's hash: the tree's own, the one locked before, or that of a first download."""

    def sha256(archive: Archive) -> str:
        known = archive.sha256 or pins.triton.archives.get(archive.file)
        if known:
            return known
        with console.step(f"Lock {archive.file}"):
            return download.first_hash(
                store, archive.file, pinned.of_compiler(archive, pins.mirrors)
            )

    return {archive.file: sha256(archive) for archive in wanted}


def rocm(pins: Pins, version: str, store: Cache) -> RocmPins:
    """The ROCm pins at another version. An origin that does not have that version is dropped.

    Raises CouldNotRun if one is unreachable, as it may well have it.
    """
    if version == pins.rocm.version:
        return pins.rocm
    sources, failures = [], []
    for source in (_moved(source, pins.rocm.version, version) for source in pins.rocm.sources):
        try:
            if source in pins.rocm.sources:
                raise NotThere(f"{source.file} does not have the ROCm version in its name", "")
            sha256 = download.first_hash(
                store, source.file, pinned.of_runtime(source, pins.mirrors)
            )
            sources.append(replace(source, sha256=sha256))
        except NotThere as error:
            failures.append(error.cause)
        except CouldNotRun as error:
            remedy = "Try again when it answers, or remove that [[rocm.source]] from the pin file."
            raise CouldNotRun(error.cause, remedy, error.output) from error
    if failures and not sources:
        remedy = "Check the version, or edit [[rocm.source]] by hand."
        raise CouldNotRun(
            "\n".join([f"found no source of ROCR-Runtime {version}", *failures]), remedy
        )
    for failure in failures:
        console.warn(f"dropping an origin: {failure}")
    return replace(pins.rocm, version=version, sources=tuple(sources))


def stale_environments(pins: Pins) -> list[Recipe]:
    """The toolchain environments that the lock lacks, or solved from another recipe."""
    locked = lock.load(pins.lock)
    return [recipe for recipe in recipes.needed_by(pins) if not locked.covers(recipe)]


def toolchain(pins: Pins, wanted: Sequence[Recipe], store: Cache) -> bytes:
    """The lock file with these environments solved afresh. The others stay as they are."""
    from wheelbuilder.toolchain import channel

    locked = lock.load(pins.lock)
    solved = dict(locked.environments)
    for recipe in wanted:
        with console.step(f"Solve the {recipe.name} environment"):
            solved[recipe.name] = (recipe, channel.solve(recipe, store.folder("repodata")))
    return replace(locked, environments=solved).dumps().encode()


def _moved(source: RuntimeSource, old: str, new: str) -> RuntimeSource:
    """The same origin for another version. Tags have three parts, and 7.2 moved repository."""
    old, new = (version + ".0" * (2 - version.count(".")) for version in (old, new))
    homes = ["/ROCm/ROCR-Runtime/", "/ROCm/rocm-systems/"]
    gone, home = homes if version_order(new) >= (7, 2) else homes[::-1]
    url = source.url.replace(old, new).replace(gone, home)
    return replace(source, file=source.file.replace(old, new), url=url)
