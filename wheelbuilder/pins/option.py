"""The `--pins` option, which most commands have."""

from typing import Any

from wheelbuilder import options
from wheelbuilder.pins.read import DEFAULT


def pins_option(without: str = "") -> Any:
    """The field. With `without`, which says what applies then, it has no default set."""
    hint = f"a pin file, or a name in ./pins or a shipped one (default: {without or DEFAULT})"
    return options.option("--pins P", hint, options.location, None if without else DEFAULT)
