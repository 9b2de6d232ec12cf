"""Rebuild a wheel from its pins, and compare the two."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base.cache import Cache, Entry
from wheelbuilder.base.errors import CheckFailed
from wheelbuilder.pins import Pins
from wheelbuilder.pipeline import assembly, inputs
from wheelbuilder.pipeline.build import Builder
from wheelbuilder.records.comparison import Comparison, Contents
from wheelbuilder.wheel.naming import WheelName

# The entries that are only unpacked from pinned inputs. Every other is something that was built.
_UNPACKED_KINDS = ("toolchain", "llvm", "source")
_COMPILER_STATE = ("work", "ccache")


@dataclass(frozen=True)
class _InputsOnly(Cache):
    """The usual cache for a build's inputs, and an empty one for all that is made of them."""

    empty: Cache

    def folder(self, *parts: str) -> Path:
        if parts and parts[0] in _COMPILER_STATE:
            return self.empty.folder(*parts)
        return super().folder(*parts)

    def has(self, kind: str, name: str) -> bool:
        return super().has(kind, name) if kind in _UNPACKED_KINDS else self.empty.has(kind, name)

    def obtain(
        self, kind: str, name: str, fill: Callable[[Path], None], *, hashed: bool = True
    ) -> Entry:
        if kind in _UNPACKED_KINDS:
            return super().obtain(kind, name, fill, hashed=hashed)
        return self.empty.obtain(kind, name, fill, hashed=hashed)


def against_rebuild(path: Path, builder: Builder) -> Comparison:
    """Nothing in the given wheel is run, and neither wheel is put through the gates."""
    given = Contents.of(path)  # an unreadable wheel must not cost a build
    python = _python_for(WheelName.parse(path.name), builder.pins)
    store = builder.toolchain.cache
    with store.scratch() as scratch:
        toolchain = replace(builder.toolchain, cache=_InputsOnly(store.root, Cache(scratch)))
        chosen = inputs.choose(builder.pins, python, builder.request, toolchain, builder.sandbox)
        rebuilt = assembly.assembled(chosen, python, toolchain, vet_runtime=lambda _: None)
        return Comparison(given, Contents.of(rebuilt.path))


def _python_for(name: WheelName, pins: Pins) -> str:
    for python in pins.wheel.pythons:
        if name.runs_on(python):
            return python
    raise CheckFailed(
        f"{pins.name} is for Python {', '.join(pins.wheel.pythons)}, so it does not give {name}",
        "Give --pins the pin set that the wheel was built from.",
    )
