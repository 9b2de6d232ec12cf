"""Check and lock a pin set, and exchange it with PyTorch. A writer returns the files it changed."""

from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import console
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput, CouldNotRun
from wheelbuilder.bump import locks, prebuilt, pytorch
from wheelbuilder.bump.check import Checker, PinCheck
from wheelbuilder.origins import upstream
from wheelbuilder.pins import Pins, tree
from wheelbuilder.pins.edit import PinFile, save
from wheelbuilder.toolchain import recipes


def check(pins: Pins, *, offline: bool) -> PinCheck:
    """Hold a pin set against its repository and its locks."""
    store = Cache.default()
    with upstream.opened(pins.triton.repository, store, offline=offline) as history:
        return Checker(pins, history, store, offline).run()


def lock(
    file: PinFile, *, upgrade: bool, toolchain_only: bool, from_source: bool = False
) -> list[Path]:
    """Lock whatever a pin set needs and lacks. `upgrade` solves every environment afresh."""
    store = Cache.default()
    pins = file.pins
    if not toolchain_only:
        pins = _with_triton_locks(pins, store, from_source=from_source)
    wanted = recipes.needed_by(pins) if upgrade else locks.stale_environments(pins)
    contents = {}
    if wanted:
        contents[pins.lock] = locks.toolchain(pins, wanted, store)
    contents[file.path] = file.with_pins(pins).content
    return save(contents)


def import_from(file: PinFile, checkout: Path) -> list[Path]:
    """Take the commit and version from a PyTorch checkout's pin files."""
    return save({file.path: file.with_pins(pytorch.imported(file.pins, checkout)).content})


def export_to(pins: Pins, checkout: Path, *, legacy: bool) -> list[Path]:
    """Write the commit and version as a PyTorch checkout's pin files."""
    contents = pytorch.exported(pins, checkout, legacy=legacy)
    for path in contents:
        if not path.resolve().is_relative_to(checkout.resolve()):
            raise BadInput(
                f"{path} leads out of {checkout}", "Replace the link with the file itself."
            )
    return save(contents)


def _with_triton_locks(pins: Pins, store: Cache, *, from_source: bool) -> Pins:
    """The pins with hashes for the prebuilt wheels, and for the LLVM if Triton is compiled."""
    triton = pins.triton
    wheels = triton.usable_prebuilt
    if wheels:
        wheels = prebuilt.completed(pins, wheels)
        pins = replace(pins, triton=replace(triton, prebuilt=wheels))
        if not (from_source or triton.archives):
            return pins
    try:
        with upstream.opened(triton.repository, store) as history:
            commit = history.resolve(triton.commit)
            wanted = tree.archives(history.reader(commit), commit)
            wheels = wheels or prebuilt.for_commit(pins, history, store)
    except CouldNotRun as error:
        # A prebuilt pin set builds without its archives, so it is locked without the repository.
        if from_source or not wheels:
            raise
        console.warn(f"the LLVM archives, which only --from-source needs, were not locked: {error}")
        return pins
    if wheels and not from_source:
        archives = locks.known_archives(wanted, pins)
    else:
        archives = locks.archives(wanted, pins, store)
    return replace(pins, triton=replace(triton, archives=archives, prebuilt=wheels))
