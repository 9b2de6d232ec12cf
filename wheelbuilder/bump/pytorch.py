"""PyTorch's own pin files, read and written byte for byte."""

from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Check, Invalid
from wheelbuilder.pins import Pins, values

_CURRENT, _LEGACY, _VERSION = "triton.txt", "triton-rocm.txt", "triton_version.txt"


def paths(root: Path, *, legacy: bool = False) -> tuple[Path, Path]:
    """The commit file and the version file, in a PyTorch checkout or lying loose in a folder.

    Where `triton-rocm.txt` exists, as before torch 2.5, `triton.txt` is CUDA's.
    """
    loose = any((root / name).exists() for name in (_CURRENT, _LEGACY, _VERSION))
    docker = root if loose else root / ".ci/docker"
    commits = root if loose else docker / "ci_commit_pins"
    name = _LEGACY if legacy or (commits / _LEGACY).exists() else _CURRENT
    return commits / name, docker / _VERSION


def imported(pins: Pins, root: Path) -> Pins:
    """The pins at PyTorch's commit and version. Prebuilt wheels of another commit are dropped."""
    commit_file, version_file = paths(root)
    commit, version = (
        _value(commit_file, values.commit),
        _value(version_file, values.public_version),
    )
    same = (commit, version) == (pins.triton.commit, pins.triton.version)
    return (
        pins
        if same
        else replace(
            pins, triton=replace(pins.triton, commit=commit, version=version, prebuilt=None)
        )
    )


def exported(pins: Pins, root: Path, *, legacy: bool) -> dict[Path, bytes]:
    """Each file's content. Their readers allow nothing but the value and a newline."""
    commit_file, version_file = paths(root, legacy=legacy)
    return {
        commit_file: f"{pins.triton.commit}\n".encode(),
        version_file: f"{pins.triton.version}\n".encode(),
    }


def _value(path: Path, check: Check[str]) -> str:
    if not path.is_file():
        raise BadInput(f"there is no {path}", "Give the top of a PyTorch checkout.")
    value = files.read_text(path).strip()
    try:
        return check(value)
    except Invalid as problem:
        raise BadInput(f"{path}: {value[:80]!r} {problem}", "Fix that file.") from problem
