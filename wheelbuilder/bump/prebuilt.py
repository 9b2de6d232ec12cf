"""Whether a published wheel is of a commit, and the hashes that lock it."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from wheelbuilder.base import console, download, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.origins.pip import Published, Release
from wheelbuilder.origins.upstream import Upstream
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import Prebuilt
from wheelbuilder.wheel.archive import open_wheel

# Where setup.py takes the wheel's packages from.
_PLACES = (
    (r"python/triton/(.*)", r"triton/\1"),
    (r"third_party/(amd|nvidia)/backend/(.*)", r"triton/backends/\1/\2"),
    (r"third_party/(?:amd|nvidia)/(language|tools)/(.*)", r"triton/\1/extra/\2"),
    (r"third_party/proton/proton/(.*)", r"triton/profiler/\1"),
)


def for_commit(pins: Pins, upstream: Upstream, store: Cache) -> Prebuilt | None:
    """Upstream's wheels of the pinned commit, if it is a release that has them.

    Matching Python files are not enough: a commit that changes only C++ leaves them alike.
    """
    triton = pins.triton
    if triton.patches or not upstream.is_release(triton.commit, triton.version):
        return None
    found = completed(
        pins, Prebuilt(triton.prebuilt.project if triton.prebuilt else "triton", triton.commit, {})
    )
    if len(found.sha256) < len(pins.wheel.pythons):
        return None
    release, sha256 = sample(pins, found)
    wheel = download.fetch(store, release.filename, sha256, release.origins(pins.mirrors))
    if different := differences(wheel, upstream.blobs(triton.commit)):
        console.warn(f"the published wheel differs from this commit in {text.some(different)}")
        return None
    return found


def completed(pins: Pins, prebuilt: Prebuilt) -> Prebuilt:
    """The hashes for the pin set's Pythons. One that is locked already is never replaced."""
    hashes, abi3 = {}, {}
    for python in pins.wheel.pythons:
        release = Release(prebuilt.project, pins.triton.version, python)
        wheel = _locked_or_published(release, prebuilt)
        if wheel is None:
            console.warn(f"{release.project} {release.version} has no wheel for Python {python}")
            continue
        hashes[python] = wheel.sha256
        if wheel.abi3:
            abi3[python] = wheel.abi3
    return Prebuilt(prebuilt.project, prebuilt.commit, hashes, abi3)


def _locked_or_published(release: Release, prebuilt: Prebuilt) -> Published | None:
    sha256 = prebuilt.sha256.get(release.python)
    if sha256 is None:
        return release.published()
    locked = Published(sha256, prebuilt.abi3.get(release.python))
    # One file for several Pythons must use the stable ABI; only the index knows from which on.
    is_shared = list(prebuilt.sha256.values()).count(sha256) > 1
    if is_shared and not locked.abi3:
        published = release.published()
        if published and published.sha256 == sha256:
            return published
    return locked


def sample(pins: Pins, prebuilt: Prebuilt) -> tuple[Release, str]:
    """One locked wheel to look into: the one that a build here would use."""
    usual = pins.wheel.default_python
    python = usual if usual in prebuilt.sha256 else next(iter(prebuilt.sha256))
    release = Release(prebuilt.project, pins.triton.version, python, prebuilt.abi3.get(python))
    return release, prebuilt.sha256[python]


def differences(path: Path, blobs: Mapping[str, str]) -> list[str]:
    """The Python files in which a wheel and a commit differ, judged by git's own hashes."""
    expected = {
        match.expand(place): blob
        for source, blob in blobs.items()
        for pattern, place in _PLACES
        if source.endswith(".py") and (match := re.fullmatch(pattern, source))
    }
    with open_wheel(path) as wheel:
        actual = {n: _blob_hash(wheel.read(m)) for n, m in wheel.files.items() if n.endswith(".py")}
    anywhere, packages = set(blobs.values()), set(map(posixpath.dirname, actual))
    changed = [
        n for n, blob in actual.items() if expected.get(n, blob) != blob or blob not in anywhere
    ]
    absent = [n for n in expected if n not in actual and posixpath.dirname(n) in packages]
    return sorted(changed + absent)


def _blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
