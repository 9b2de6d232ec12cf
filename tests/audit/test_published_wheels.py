"""The audit and repair on wheels as they are published."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import cli, real, repos, wheels

pytestmark = pytest.mark.real


def repaired_and_installed(wb, path):
    result = Path(wb("repair", path, "--out=out", "--json").exits(0).json["path"])
    wb("audit", result).exits(0)
    platform = (
        "--python-version=3.11",
        "--python-platform=x86_64-manylinux_2_28",
        "--python",
        sys.executable,
    )
    cli.uv("pip", "install", "--no-deps", "--no-index", "--target=site", *platform, result).exits(0)


def errors(wb, path):
    findings = wb("audit", path, "--json").exits(1).json["findings"]
    return [finding for finding in findings if finding["severity"] == "error"]


def test_pytorch_triton_rocm_2_1_0(wb):
    path = real.published("pytorch-triton-rocm==2.1.0")
    found = errors(wb, path)
    assert Counter(finding["rule"] for finding in found) == {
        "record-hash": 5,
        "record-unlisted": 5,
        "record-absent": 8,
        "tag-mismatch": 1,
        "executable-stack": 1,
    }
    assert found[0]["file"].endswith("libamdhip64.so")
    repaired_and_installed(wb, path)
    load = "import ctypes; ctypes.CDLL('site/triton/third_party/rocm/lib/libamdhip64.so')"
    cli.run(sys.executable, "-c", load).exits(0)


def test_triton_3_9_0(wb):
    path = real.published("triton==3.9.0")
    found = errors(wb, path)
    kinds = [
        ("library-unresolved", "libtriton.so"),
        ("search-path", "absolute"),
        ("search-path", "empty"),
    ]
    files = [
        {f["file"] for f in found if f["rule"] == rule and word in f["message"]}
        for rule, word in kinds
    ]
    assert list(map(len, files)) == [3, 3, 2]
    assert all("/plugins/" in finding["file"] for finding in found)
    repaired_and_installed(wb, path)
    assert cli.peak_memory("audit", path)[1] < 200_000_000


@pytest.mark.parametrize(
    ("requirement", "arch"),
    [
        ("numpy==2.2.6", "x86_64"),
        ("numpy==2.2.6", "aarch64"),
        ("pillow==11.3.0", "x86_64"),
        ("cryptography==45.0.5", "x86_64"),
        ("psycopg2-binary==2.9.10", "x86_64"),
        ("markupsafe==3.0.2", "aarch64"),
        ("pydantic-core==2.33.2", "x86_64"),
        ("ninja==1.13.0", "x86_64"),
        ("pyzmq==27.0.0", "x86_64"),
        ("ruff==0.12.0", "x86_64"),
    ],
)
def test_ordinary_wheels_pass_with_auditwheels_platform(wb, requirement, arch):
    path = real.published(requirement, arch=arch)
    ours = wb("audit", path, "--json").exits(0).json
    theirs = json.loads(
        cli.run(sys.executable, "-m", "auditwheel", "show", "--json", path).exits(0).out
    )
    assert ours["platform"] == theirs["overall_tag"]


def test_an_aarch64_wheel_is_patched_on_any_machine(wb):
    path = real.published("numpy==2.2.6", arch="aarch64")
    members = wheels.read(path)
    libraries = {
        Path(n).name: members.pop(n) for n in list(members) if n.startswith("numpy.libs/lib")
    }
    repos.write_files("libs", libraries)
    wheels.write(path.name, members)
    wb("audit", path.name).exits(1, "library-unresolved")
    wb("repair", path.name, "--out=out", "--lib-dir=libs").exits(0, "_aarch64.whl")
