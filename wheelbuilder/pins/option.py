"""The `--pins` option, which most commands have, and `--torch`, which stands for one."""

import re
from typing import Any

from wheelbuilder import options
from wheelbuilder.base.toml_schema import Invalid
from wheelbuilder.pins import lookup
from wheelbuilder.pins.read import DEFAULT


def pins_option(without: str = "") -> Any:
    """The field. With `without`, which says what applies then, it has no default set."""
    hint = f"a pin file, or a name in ./pins or a shipped one (default: {without or DEFAULT})"
    return options.option("--pins P", hint, options.location, None if without else DEFAULT)


def _series(given: object) -> str:
    """`2.13`, also for `2.13.0` and `2.13.0+rocm7.2`."""
    version = re.match(r"\d+\.\d+(?!\d)", options.text(given).strip())
    served = lookup.shipped_torches()
    if version is None or version[0] not in served:
        # No near miss is offered: another torch requires another Triton.
        remedy = f"Use one of {', '.join(served)}; or copy a pin set, and give it to --pins."
        raise Invalid("is no torch that has a shipped pin set", remedy)
    return version[0]


class TorchOption(options.Options):
    """For a command that also has `pins`."""

    torch: str | None = options.option(
        "--torch 2.N", "in place of --pins: the shipped pin set for this torch", _series
    )

    def chosen_pins(self) -> str | None:
        """What to load. Raises BadInput if both options were given."""
        if self.torch is None:
            named: str | None = vars(self)["pins"]
            return named
        options.refuse(self.given("pins"), "with --torch")
        return str(lookup.shipped_torches()[self.torch])
