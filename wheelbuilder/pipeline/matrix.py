"""List the wheels that pin sets give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelbuilder import pins as pin_sets
from wheelbuilder.base import console
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import WheelbuilderError
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import Route
from wheelbuilder.rewrite import assemble
from wheelbuilder.triton import hotfix


@dataclass(frozen=True)
class MatrixRow:
    """One job. `pins` is as it was given, so that it can be passed to `--pins`."""

    pins: str
    name: str
    python: str
    route: str
    rocm: str
    wheel: str
    target: str | None = None


def rows(given: Sequence[str], *, for_each_target: bool) -> list[MatrixRow]:
    """A row for each wheel of these pin sets, by default those of ./pins or the shipped ones."""
    found = []
    for location in pin_sets.expand(given):
        pins = pin_sets.load(location)
        pins = _with_known_route(pins)
        for wheel, python in _python_by_wheel(pins).items():
            row = MatrixRow(location, pins.name, python, pins.route, pins.rocm.version, wheel)
            if for_each_target:
                found += [replace(row, target=target.name) for target in pins.wheel.targets]
            else:
                found.append(row)
    return found


def _with_known_route(pins: Pins) -> Pins:
    """Only a commit that was moved by hand needs the repository to tell its route."""
    if pins.route == Route.PREBUILT:
        return pins
    try:
        triton, why_compile = hotfix.settled(pins.triton, Cache.default())
    except WheelbuilderError as error:
        console.warn(f"{pins.name} is listed as compiled, though it may be a hotfix: {error.cause}")
        return pins
    if why_compile:
        console.say(f"{pins.name} compiles Triton: {why_compile}")
    return replace(pins, triton=triton)


def _python_by_wheel(pins: Pins) -> dict[str, str]:
    """Of the Pythons that share an abi3 wheel, the first builds it."""
    builders: dict[str, str] = {}
    for python in pins.wheel.pythons:
        builders.setdefault(str(assemble.wheel_name(pins, python)), python)
    return builders
