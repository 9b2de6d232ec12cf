"""Find the first real error in a log of any size, and name its likely cause."""

import gzip
import re
import tomllib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from io import BufferedReader
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick

from wheelbuilder.base.errors import BadInput

BLOCK = 1 << 18
LINE_BYTES = 1000
"""How much of a long line is looked at, on each side of a keyword."""
NEARBY_LINES = 40
# The cause for lines that only look like errors. Unlike other noise, it is not worth a mention.
_CHATTER = "chatter"
_GZIP_MAGIC = b"\x1f\x8b"

_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,32}[A-Za-z]")
# GitHub Actions starts each line with a time.
_PREFIX = re.compile(r"^\s*(\d{4}-\d\d-\d\dT[\d:.]+Z )?\s*")
# Only lines that hold a keyword are decoded and matched, which keeps a huge log quick.
_ERROR_WORDS = (
    b"error:",
    b"error]",
    b"error ",
    b"fatal",
    b"failed:",
    b"exception:",
    b"segmentation",
    b"aborted",
)
_ERROR = re.compile(
    r"(?<![\w=/.-])(?i:error|fatal)(:|\]| at )|\w(Error|Exception):|^Exception:|^FAILED: "
    r"|Segmentation fault|^Aborted|^ERROR\b"
)


@dataclass(frozen=True)
class Cause:
    """A kind of failure; see causes.toml."""

    id: str
    cause: str
    remedy: str
    keywords: tuple[bytes, ...] = ()
    pattern: re.Pattern[str] = re.compile("")
    retry: bool = False
    noise: bool = False


NO_LOG = Cause(
    "infrastructure", "The log is empty: the job died before it started.", "Try again.", retry=True
)


@dataclass(frozen=True)
class Hit:
    """A line that looks like an error. `cause` is None if no rule knows it."""

    number: int
    line: str
    cause: Cause | None


@dataclass
class Explanation:
    """`later` is a known failure far below an unknown first error; `noise` was passed over."""

    first: Hit | None = None
    later: Hit | None = None
    noise: dict[str, Cause] = field(default_factory=dict)


def explain_file(path: Path) -> Explanation:
    """Explain a plain or gzipped log."""
    try:
        with path.open("rb") as stream:
            return _explain(_blocks(stream))
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(
            f"cannot read {path}: {reason}", "Give the path of a whole log file."
        ) from error


def _explain(blocks: Iterator[bytes]) -> Explanation:
    found, number, blank = Explanation(), 1, True
    for block in blocks:
        blank = blank and not block.strip()
        for hit in _hits(block, number):
            if hit.cause and hit.cause.noise:
                if hit.cause.id != _CHATTER:
                    found.noise[hit.cause.id] = hit.cause
            elif hit.cause is None:
                found.first = found.first or hit
            # A tool often says that it failed a few lines before it says why.
            elif found.first is None or hit.number - found.first.number <= NEARBY_LINES:
                return Explanation(hit, None, found.noise)
            else:
                return Explanation(found.first, hit, found.noise)
        number += block.count(b"\n")
    return Explanation(Hit(0, "", NO_LOG)) if blank else found


def _blocks(stream: BufferedReader) -> Iterator[bytes]:
    """Pieces that end at a line's end. A line longer than a block is cut, with an overlap."""
    source = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream
    rest = b""
    while data := source.read(BLOCK):
        # Dropping NULs makes UTF-16 logs, as PowerShell saves them, readable enough.
        block = rest + data.replace(b"\0", b"")
        if b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        cut = block.rfind(b"\n") + 1
        if len(block) - cut > BLOCK // 2:
            yield block
            rest = block[-LINE_BYTES:]
        else:
            yield block[:cut]
            rest = block[cut:]
    yield rest


def _hits(block: bytes, number: int) -> Iterator[Hit]:
    lower, counted = block.lower(), 0
    for start, end in _windows(lower):
        line = _PREFIX.sub("", block[start:end].decode(errors="replace")).strip()
        cause = _cause_of(lower[start:end], line)
        if cause or _ERROR.search(line):
            number += block.count(b"\n", counted, start)
            counted = start
            yield Hit(number, line, cause)


def _windows(lower: bytes) -> Iterator[tuple[int, int]]:
    """The span of each line that holds a keyword; of a long line, the part around it."""
    covered = 0
    for _, at, _ in _keywords().find_matches_as_indexes(lower):
        if at < covered:
            continue
        earliest = max(0, at - LINE_BYTES)
        latest = min(len(lower), at + LINE_BYTES)
        newline_before = lower.rfind(b"\n", earliest, at)
        start = earliest if newline_before < 0 else newline_before + 1
        end = lower.find(b"\n", at, latest)
        if end >= 0:
            yield start, end
            covered = end
        else:
            yield start, latest
            # A keyword near the cut gets a window of its own, with what follows it.
            covered = latest - LINE_BYTES // 2


@cache
def _keywords() -> BytesAhoCorasick:
    own = (word for cause in causes() if cause.id != _CHATTER for word in cause.keywords)
    return BytesAhoCorasick([*own, *_ERROR_WORDS])


def _cause_of(lower: bytes, line: str) -> Cause | None:
    for cause in causes():
        if any(map(lower.__contains__, cause.keywords)) and cause.pattern.search(line):
            return cause
    return None


@cache
def causes() -> tuple[Cause, ...]:
    """The rules, in order."""
    rows = tomllib.loads(Path(__file__).with_name("causes.toml").read_text())["cause"]
    for row in rows:
        row["keywords"] = tuple(word.encode() for word in row["keywords"])
        row["pattern"] = re.compile(row["pattern"], re.IGNORECASE)
    return tuple(Cause(**row) for row in rows)
