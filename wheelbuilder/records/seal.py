"""The seal in a build record: one hash of all that the build put in the wheel.

Any tool that edits a wheel mends its RECORD, so RECORD cannot show an edit. The seal does. It is no
signature: against a forger, use `verify` or an attestation.
"""

from collections.abc import Mapping
from typing import Any

from wheelbuilder.base import cache, files
from wheelbuilder.records import build_record
from wheelbuilder.wheel.archive import Wheel, is_executable
from wheelbuilder.wheel.scan import Scan


def over(members: Mapping[str, tuple[str, bool]], dist_info: str, record: Mapping[str, Any]) -> str:
    """The seal of members, each with its hash and execute bit, and of the rest of their record."""
    unsealed = (f"{dist_info}/RECORD", f"{dist_info}/{build_record.FILE}")
    return cache.digest(
        {name: member for name, member in members.items() if name not in unsealed},
        {key: value for key, value in record.items() if key != "seal"},
    )


def of(wheel: Wheel, scan: Scan) -> str:
    """The seal that a wheel with a readable build record would get as it is now."""
    members = {
        name: (scan.members[name].hash, is_executable(member))
        for name, member in wheel.files.items()
    }
    # As it is stored: a later release may read it into other fields.
    record = files.parse_json(wheel.info_file(build_record.FILE) or b"", build_record.FILE)
    return over(members, wheel.dist_info, record)
