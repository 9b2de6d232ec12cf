"""Check that JSON from outside has the fields that its reader will use, with the right types."""

from dataclasses import dataclass
from typing import TypeAlias

Shape: TypeAlias = "type | dict[str, Shape] | list[Shape] | Omissible"
"""A type, `[SHAPE]` for a list of such items, or `{KEY: SHAPE}`, which allows further keys."""


@dataclass(frozen=True)
class Omissible:
    """A field that may be null or left out."""

    shape: Shape


class WrongShape(ValueError):
    """The message names the field."""


def check(value: object, shape: Shape, where: str = "") -> None:
    """Raise WrongShape unless a value has this shape. `where` is its place in the document."""
    if isinstance(shape, Omissible):
        if value is not None:
            check(value, shape.shape, where)
    elif isinstance(shape, dict) and isinstance(value, dict):
        for key, inner in shape.items():
            check(value.get(key), inner, f"{where}.{key}" if where else key)
    elif isinstance(shape, list) and isinstance(value, list):
        for index, item in enumerate(value):
            check(item, shape[0], f"{where}[{index}]")
    elif type(value) is not shape:  # isinstance would take `true` for a number
        problem = "is missing" if value is None else "has the wrong type"
        raise WrongShape(f"{where or 'the whole'} {problem}")
