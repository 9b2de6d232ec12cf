"""Pin sets: everything that determines a wheel."""

from wheelbuilder.pins.model import Pins, Target
from wheelbuilder.pins.read import DEFAULT, load, shipped_names

__all__ = ["DEFAULT", "Pins", "Target", "load", "shipped_names"]
