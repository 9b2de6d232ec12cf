"""Unpack source and compiler archives."""

import gzip
import lzma
import tarfile
import zlib
from pathlib import Path

from wheelbuilder.base.errors import BadInput

_DAMAGED = (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error)


def unpack(archive: Path, destination: Path) -> Path:
    """Unpack a tar archive, which cannot write elsewhere; return its top folder.

    Raises BadInput if it is damaged or a member leads outside. What was unpacked by then stays.
    """
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                _extract(tar, member, destination)
    except _DAMAGED as error:
        raise BadInput(
            f"cannot unpack {archive.name}: {error}",
            "The locked archive itself is damaged: lock a whole one.",
        ) from error
    return top_folder(destination)


def member_names(archive: Path) -> list[str] | None:
    """The paths in a tar archive; None if the file is something else, or is cut short."""
    try:
        with tarfile.open(archive) as tar:
            return tar.getnames()
    except (*_DAMAGED, gzip.BadGzipFile):
        return None


def top_folder(unpacked: Path) -> Path:
    """The single folder that an archive wrapped its files in, if it did."""
    # An unpacked cache entry has its hidden manifest beside that folder.
    entries = [path for path in unpacked.iterdir() if not path.name.startswith(".")]
    is_wrapped = len(entries) == 1 and entries[0].is_dir()
    return entries[0] if is_wrapped else unpacked


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, destination: Path) -> None:
    if hasattr(tarfile, "data_filter"):
        tar.extract(member, destination, filter="data")
        return
    # Python before 3.11.4, which Debian 12 ships, has no filters.
    root = destination.resolve()
    path = root / member.name
    # A symbolic link counts from its own folder, and a hard link from the archive's top.
    link_base = path.parent if member.issym() else root
    touched = (path, link_base / member.linkname)
    stays_inside = all(place.resolve().is_relative_to(root) for place in touched)
    if member.isdev() or not stays_inside:
        raise tarfile.TarError(f"{member.name} leads outside the archive's folder")
    # No set-id bits and no writing by others, but we must be able to read and delete it.
    owner_access = 0o700 if member.isdir() else 0o600
    member.mode = (member.mode & 0o755) | owner_access
    tar.extract(member, destination)
