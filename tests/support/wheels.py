"""Small wheels, right unless told otherwise, written with the standard library alone."""

import base64
import csv
import hashlib
import io
import zipfile
from pathlib import Path

TAG = "cp311-cp311-manylinux_2_36_x86_64"
AMD = "triton/backends/amd"


def make(
    files=None,
    name="demo",
    version="1.0",
    tag=TAG,
    *,
    folder=".",
    metadata="",
    info=None,
    modes=None,
):
    """Write a wheel. `info` replaces files in .dist-info; None there leaves one out."""
    stem = f"{name.replace('-', '_')}-{version}"
    own = {
        "METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{metadata}",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        **(info or {}),
    }
    members = {
        **(files or {"demo/__init__.py": ""}),
        **{f"{stem}.dist-info/{k}": v for k, v in own.items()},
    }
    members = {
        k: v.encode() if isinstance(v, str) else v for k, v in members.items() if v is not None
    }
    if "RECORD" not in own:
        members[f"{stem}.dist-info/RECORD"] = record(members, f"{stem}.dist-info/RECORD")
    path = Path(folder, f"{stem}-{tag}.whl").absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    write(path, members, modes)
    return path


def write(path, members, modes=None):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (modes or {}).get(name, 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def read(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def record(members, own):
    out = io.StringIO()
    rows = [(name, f"sha256={digest(content)}", len(content)) for name, content in members.items()]
    csv.writer(out).writerows([*rows, (own, "", "")])
    return out.getvalue().encode()


def digest(content, algorithm="sha256"):
    return base64.urlsafe_b64encode(hashlib.new(algorithm, content).digest()).rstrip(b"=").decode()


def triton(files=None, name="pytorch-triton-rocm", version="3.5.1", *, entry_point=True, **options):
    """The skeleton of a Triton wheel."""
    skeleton = {
        "triton/__init__.py": f"__version__ = '{version}'",
        "triton/backends/__init__.py": "from importlib.metadata import entry_points",
        f"{AMD}/compiler.py": "",
        f"{AMD}/driver.py": "",
    }
    points = "[triton.backends]\n" + "amd = triton.backends.amd\n" * entry_point
    info = {"entry_points.txt": points, **options.pop("info", {})}
    return make({**skeleton, **(files or {})}, name, version, info=info, **options)


def torch(requirement, version="2.9.1+rocm6.4", files=None, **options):
    line = f'Requires-Dist: {requirement}; platform_system == "Linux"\n'
    return make(
        {"torch/__init__.py": "", **(files or {})}, "torch", version, metadata=line, **options
    )


def unpack(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return Path(folder).absolute()
