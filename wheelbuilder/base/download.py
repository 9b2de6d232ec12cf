"""Get a file into the cache from the first origin that has it, verified by hash."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from wheelbuilder.base import console, files, retry, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import CheckFailed, CouldNotRun, NotThere, Refused

RETRY_SECONDS = (0.5, 2.0)


@dataclass(frozen=True)
class Origin:
    """A place to get a file from. `save` writes it to the given path or raises CouldNotRun.

    `label` names it in messages, so it holds no credentials.
    """

    label: str
    save: Callable[[Path], None]
    is_mirror: bool = False


def at(location: str) -> Origin:
    """The origin for a URL or a local path."""

    def save(destination: Path) -> None:
        url = urlsplit(location)
        if url.scheme in ("http", "https"):
            from wheelbuilder.base import web  # requests is slow to import

            web.save(location, destination)
            return
        path = Path(unquote(url.path) if url.scheme == "file" else location)
        if not path.is_file():
            raise NotThere("no such file", "Check the path.")
        shutil.copyfile(path, destination)

    return Origin(text.redact(location), save)


def mirrored(name: str, mirrors: Sequence[str] = ()) -> list[Origin]:
    """The file `name` in each of `$WHEELBUILDER_MIRRORS` (comma-separated), then of `mirrors`."""
    listed = [base.strip() for base in os.environ.get("WHEELBUILDER_MIRRORS", "").split(",")]
    locations = [_inside(base, name) for base in (*listed, *mirrors) if base]
    return [replace(at(location), is_mirror=True) for location in locations]


def _inside(mirror: str, name: str) -> str:
    if "://" not in mirror:
        return f"{mirror.rstrip('/')}/{name}"
    # A mirror's query, such as a shared access signature, applies to every file in it.
    folder, mark, query = mirror.partition("?")
    return f"{folder.rstrip('/')}/{quote(name)}{mark}{query}"


def cached(cache: Cache, name: str, sha256: str) -> Path | None:
    """The cached file with this hash, if it is there and undamaged."""
    # The first release kept them straight in the root. With the right hash, any file will do.
    paths = (top / "downloads" / sha256 / name for top in (cache.folder(), cache.root))
    return next((path for path in paths if _has_hash(path, sha256)), None)


def _has_hash(path: Path, sha256: str) -> bool:
    try:
        return path.is_file() and files.sha256(path) == sha256
    except PermissionError:
        return False


def fetch(cache: Cache, name: str, sha256: str | None, origins: Sequence[Origin]) -> Path:
    """The path of the verified file, downloading it only if the cache lacks it.

    With no `sha256` the first answer is trusted, for locking it. Raises CheckFailed if every
    origin that has the file has other bytes, NotThere if every origin answered that it has no
    such file, and otherwise CouldNotRun.
    """
    with cache.lock(f"download-{sha256 or name}"):
        if sha256:
            path = cached(cache, name, sha256)
            if path:
                return path
            if (cache.folder("downloads") / sha256 / name).exists():
                console.warn(f"the cached {name} is damaged; fetching it again")
        # Scratch is on the cache's disk, so the verified file appears there in one rename.
        with cache.scratch() as scratch:
            digest = _from_first(origins, scratch / name, sha256)
            return (scratch / name).replace(cache.folder("downloads", digest) / name)


def first_hash(cache: Cache, name: str, origins: Sequence[Origin]) -> str:
    """Download a file that has no pinned hash yet, keep it, and return its hash for locking."""
    return fetch(cache, name, None, origins).parent.name  # a download's folder is its hash


def _from_first(origins: Sequence[Origin], path: Path, sha256: str | None) -> str:
    """Save the file from the first origin that has the right bytes, and return its hash."""
    problems = []
    wrong_bytes = unreachable = mirror_refused = False
    for origin in origins:
        try:
            retry.call(partial(_save_afresh, origin, path), RETRY_SECONDS)
        except CouldNotRun as error:
            problems.append(error.cause)
            if isinstance(error, Refused) and origin.is_mirror:
                mirror_refused = True
            elif not isinstance(error, NotThere):
                unreachable = True
            continue
        digest = files.sha256(path)
        if sha256 is None or digest == sha256:
            return digest
        problems.append(f"{origin.label}: its sha256 is {digest}, not the pinned {sha256}")
        wrong_bytes = True
    cause = "\n  ".join([f"could not get {path.name}", *problems])
    # A bucket that may not be listed answers 403 for every file that it lacks. So a mirror's
    # refusal must not hide that a file has changed, though it is no proof of absence either.
    if wrong_bytes and not unreachable:
        raise CheckFailed(cause, "Find out why the file changed before you change the pinned hash.")
    remedy = "Check the network, or name a folder or URL that has it in WHEELBUILDER_MIRRORS."
    if unreachable or mirror_refused:
        raise CouldNotRun(cause, remedy)
    raise NotThere(cause, remedy, file=path.name)


def _save_afresh(origin: Origin, path: Path) -> None:
    """One attempt, whose failure names the origin."""
    path.unlink(missing_ok=True)  # an earlier attempt may have left half a file
    try:
        with files.writing(path):
            origin.save(path)
    except CouldNotRun as error:
        raise type(error)(f"{origin.label}: {error}", error.remedy, error.output) from error
