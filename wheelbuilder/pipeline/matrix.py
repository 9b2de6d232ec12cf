"""List the wheels that pin sets give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wheelbuilder import pins as pin_sets
from wheelbuilder.pins import Pins
from wheelbuilder.rewrite import assemble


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
    """A row for each wheel of these pin sets, or of all the shipped ones."""
    found = []
    for location in dict.fromkeys(given or pin_sets.shipped_names()):
        pins = pin_sets.load(location)
        for wheel, python in _python_by_wheel(pins).items():
            row = MatrixRow(location, pins.name, python, pins.route, pins.rocm.version, wheel)
            if for_each_target:
                found += [replace(row, target=target.name) for target in pins.wheel.targets]
            else:
                found.append(row)
    return found


def _python_by_wheel(pins: Pins) -> dict[str, str]:
    """Of the Pythons that share an abi3 wheel, the first builds it."""
    builders: dict[str, str] = {}
    for python in pins.wheel.pythons:
        builders.setdefault(str(assemble.wheel_name(pins, python)), python)
    return builders
