"""Upstream's abi3 wheels, from the lock to the index."""

import re
from pathlib import Path

import pytest

from tests.support import binaries, repos, wheels
from tests.support.indexes import WAIVED
from tests.support.repos import Repo, versioned
from wheelbuilder import pins
from wheelbuilder.base import files

PLATFORM = "manylinux_2_27_x86_64.manylinux_2_28_x86_64"
OWN, SHARED = (
    f"pytorch_triton_rocm-3.9.0-{tags}-manylinux_2_28_x86_64.whl"
    for tags in ("cp311-cp311", "cp312-abi3")
)


@pytest.fixture
def locked(wb, served, monkeypatch):
    """A pin file locked to a release with a wheel for 3.11, and one for 3.12 and later."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(served.folder))
    library = {"triton/_C/libplain.so": binaries.library()}
    for tags in ("cp311-cp311", "cp312-abi3"):
        wheel = wheels.triton(
            library, "triton", "3.9.0", tag=f"{tags}-{PLATFORM}", folder=served.folder
        )
    sources = {
        f"python/{name}": content
        for name, content in wheels.read(wheel).items()
        if name.endswith(".py")
    }
    repo = Repo.new("triton")
    repo.commit("Release", {**versioned("3.9.0"), **sources})
    repo.git("tag", "v3.9.0")
    path = repos.pin_file(
        repo, version="3.9.0", scheme="release", top=f'mirrors = ["{served.url}"]'
    )
    listed = 'pythons = ["3.11", "3.12", "3.13"]'
    path.write_text(re.sub("pythons = .*", listed, path.read_text()))
    wb("pins", "lock", "--pins", path).exits(0)
    return path


def without_abi3(text):
    return re.sub(r'\n*\[triton.prebuilt.abi3\](\n".*)+', "", text)


def test_the_lock_notes_the_tag_and_the_matrix_lists_the_wheel_once(wb, locked):
    prebuilt = pins.load(str(locked)).triton.prebuilt
    assert prebuilt.abi3 == {"3.12": "3.12", "3.13": "3.12"}
    rows = wb("matrix", "--pins", locked, "--json").json["include"]
    assert [(row["python"], row["wheel"]) for row in rows] == [("3.11", OWN), ("3.12", SHARED)]
    locked.write_text(without_abi3(locked.read_text()))
    wb("pins", "lock", "--pins", locked).exits(0, "wrote")
    assert pins.load(str(locked)).triton.prebuilt == prebuilt


@pytest.mark.real
def test_pythons_that_share_a_wheel_build_one_file_that_completes_the_matrix(
    wb, locked, monkeypatch
):
    def build(out, *pythons):
        options = [f"--python={python}" for python in pythons]
        return wb("build", "--pins", locked, "--no-smoke", "--json", "--out", out, *options)

    with monkeypatch.context() as only_the_mirror:
        only_the_mirror.delenv("PIP_FIND_LINKS")
        built = build("dist", "3.11", "3.13", "3.12").exits(0).json["wheels"]
    assert [wheel["name"] for wheel in built] == [OWN, SHARED]
    publish = ("publish", "--to=index", "--channel=test", "--pins", locked, *WAIVED)
    wb(*publish, Path("dist", SHARED)).exits(1, "no wheel for Python 3.11")
    wb(*publish, Path("dist", SHARED), Path("dist", OWN)).exits(0)
    build("other", "3.12").exits(0)
    locked.write_text(without_abi3(locked.read_text()))
    build("unnoted", "3.13").exits(0, "cannot tell from")
    assert len({files.sha256(Path(out, SHARED)) for out in ("dist", "other", "unnoted")}) == 1
