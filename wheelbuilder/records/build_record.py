"""The build record in `.dist-info`: what a wheel was made from. It holds nothing of the machine."""

from dataclasses import asdict, dataclass
from typing import Any

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.wheel.archive import Wheel

FILE = "wheelbuilder.json"
FORMAT = 1


@dataclass(frozen=True, order=True)
class Input:
    """A file that went into a build. `role` says how, such as `triton-wheel` or `toolchain`."""

    role: str
    name: str
    sha256: str


@dataclass(frozen=True)
class BuildRecord:
    """What a wheel was made from. `modified` marks changes to its source, or after its build.

    `route` and `bundle` hold a Route and a Bundle. They are text, so that a wheel from a later
    release, with a value that this one does not know, can still be read.
    """

    repository: str
    """Its address without credentials; empty if it was a folder of the building machine."""
    branch: str
    commit: str
    triton_version: str
    route: str
    modified: bool
    rocm: str
    bundle: str
    policy: str
    targets: tuple[str, ...]
    inputs: tuple[Input, ...]
    torch: str = ""
    """The requirement for the torch that it is meant for; older records have none."""

    def to_json(self) -> dict[str, Any]:
        """The stored form."""
        return {"format": FORMAT, **asdict(self)}


def parse(data: bytes, origin: object) -> BuildRecord:
    """A stored record. Raises BadInput."""
    document = files.parse_json(data, origin)
    files.check_format(document, FORMAT, origin)
    try:
        return BuildRecord(
            repository=str(document["repository"]),
            branch=str(document["branch"]),
            commit=str(document["commit"]),
            triton_version=str(document["triton_version"]),
            route=str(document["route"]),
            rocm=str(document["rocm"]),
            bundle=str(document["bundle"]),
            policy=str(document["policy"]),
            torch=str(document.get("torch", "")),
            modified=bool(document["modified"]),
            targets=tuple(map(str, document["targets"])),
            inputs=tuple(
                Input(item["role"], item["name"], item["sha256"]) for item in document["inputs"]
            ),
        )
    except (KeyError, TypeError) as error:
        raise BadInput(f"{origin} lacks or garbles {error}", "Build the wheel again.") from error


def of(wheel: Wheel) -> BuildRecord | None:
    """A wheel's record, if wheelbuilder built it."""
    data = wheel.info_file(FILE)
    return None if data is None else parse(data, f"{FILE} in {wheel.path.name}")
