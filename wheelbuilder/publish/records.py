"""What the index's records share, and the simplest of them: a list of names."""

from typing import Any

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.publish import layout

FORMAT = 1
MEND = "Run `wheelbuilder index adopt ROOT`, which rebuilds the records and pages."


class Damaged(BadInput):
    """A record is unreadable, missing, or older than what was made from it."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key} {problem}", MEND)
        self.key = key
        self.problem = problem


def document(content: bytes, key: str) -> dict[str, Any]:
    """A record's JSON. A newer format is no damage, and must never be rebuilt: it is BadInput."""
    try:
        found = files.parse_json(content, "it")
    except BadInput as error:
        raise Damaged(key, f"is damaged ({error.cause})") from error
    if type(found.get("format")) is not int or found["format"] < 1:
        raise Damaged(key, "is damaged (it has no format version)")
    files.check_format(found, FORMAT, key)
    return found


def parse_names(content: bytes, key: str) -> list[str]:
    """The channels of a root, or the projects of a channel."""
    names = document(content, key).get("names")
    is_valid = layout.is_channel_name if key == layout.CHANNELS else layout.is_project_name
    if not (isinstance(names, list) and all(isinstance(n, str) and is_valid(n) for n in names)):
        raise Damaged(key, "is damaged (`names` is no list of names)")
    return names


def dump_names(names: set[str]) -> bytes:
    """The stored form."""
    return files.json_bytes({"format": FORMAT, "names": sorted(names)})
