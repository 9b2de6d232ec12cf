"""Write a zip file whose bytes depend on its content alone.

zipfile can neither copy a member still compressed nor deflate one on several cores.
"""

import hashlib
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import BinaryIO

from zlib_ng import zlib_ng

BLOCK = 1 << 20
DEFLATED = 8
FULL = 0xFFFFFFFF
# Deflate can grow its input a little, and the header is laid out before that is known.
_ZIP64_FROM = FULL - (FULL >> 8)
_TIME, _DATE = 0, 33  # 1980-01-01 00:00
_UTF8 = 0x800


@dataclass(frozen=True)
class Entry:
    """A member's header fields."""

    name: str
    executable: bool
    size: int
    method: int = DEFLATED
    crc: int = 0
    compressed: int = 0

    @property
    def zip64(self) -> bool:
        """Whether its sizes go in a ZIP64 field."""
        return self.size >= _ZIP64_FROM or self.compressed >= FULL


class ZipWriter:
    """Appends members to a seekable file; `finish` writes the directory."""

    def __init__(self, out: BinaryIO, pool: Executor, blocks_ahead: int) -> None:
        self._out, self._pool, self._ahead = out, pool, blocks_ahead
        self._directory: list[bytes] = []

    def copy(self, entry: Entry, stored: Iterable[bytes]) -> None:
        """Add a member that is compressed already."""
        self._directory.append(_central_header(entry, self._out.tell()))
        self._out.write(_local_header(entry))
        self._out.writelines(stored)

    def deflate(self, entry: Entry, content: BinaryIO) -> bytes:
        """Compress and add a member of `entry.size` bytes; return its sha256."""
        offset = self._out.tell()
        self._out.write(_local_header(entry))
        start, crc, hasher = self._out.tell(), 0, hashlib.sha256()
        pending: deque[Future[bytes]] = deque()
        for block, before, last in _blocks(content, entry.size):
            pending.append(self._pool.submit(_deflate_block, block, before, last))
            crc = zlib_ng.crc32(block, crc)
            hasher.update(block)
            while len(pending) > (0 if last else self._ahead):
                self._out.write(pending.popleft().result())
        end = self._out.tell()
        entry = replace(entry, crc=crc, compressed=end - start)
        self._out.seek(offset)
        self._out.write(_local_header(entry))
        self._out.seek(end)
        self._directory.append(_central_header(entry, offset))
        return hasher.digest()

    def finish(self) -> None:
        """Write the central directory and the end records."""
        start, count = self._out.tell(), len(self._directory)
        self._out.writelines(self._directory)
        end = self._out.tell()
        length = end - start
        if count >= 0xFFFF or start >= FULL or length >= FULL:
            fields = (b"PK\x06\x06", 44, 45, 45, count, count, length, start)
            self._out.write(struct.pack("<4sQHH8xQQQQ", *fields))
            self._out.write(struct.pack("<4s4xQI", b"PK\x06\x07", end, 1))
        few = min(count, 0xFFFF)
        small = (few, few, min(length, FULL), min(start, FULL))
        self._out.write(struct.pack("<4s4xHHII2x", b"PK\x05\x06", *small))


def _blocks(content: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes, bool]]:
    """Fixed blocks, each with the 32 KiB before it, so that the thread count changes no byte."""
    before = b""
    for at in range(0, max(size, 1), BLOCK):
        block = content.read(BLOCK)
        yield block, before, at + BLOCK >= size
        before = block[-32768:]


def _deflate_block(block: bytes, before: bytes, last: bool) -> bytes:
    deflater = zlib_ng.compressobj(6, DEFLATED, -15, zdict=before)
    return deflater.compress(block) + deflater.flush(
        zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    )


def _shared_fields(entry: Entry, extra: bytes) -> bytes:
    sizes = (FULL, FULL) if entry.zip64 else (entry.compressed, entry.size)
    head = (45 if extra else 20, 0 if entry.name.isascii() else _UTF8, entry.method, _TIME, _DATE)
    return struct.pack("<5H3I2H", *head, entry.crc, *sizes, len(entry.name.encode()), len(extra))


def _zip64_field(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


def _local_header(entry: Entry) -> bytes:
    extra = _zip64_field([entry.size, entry.compressed] * entry.zip64)
    return b"PK\x03\x04" + _shared_fields(entry, extra) + entry.name.encode() + extra


def _central_header(entry: Entry, offset: int) -> bytes:
    extra = _zip64_field([entry.size, entry.compressed] * entry.zip64 + [offset] * (offset >= FULL))
    mode = 0o100755 if entry.executable else 0o100644
    made_on_unix = b"PK\x01\x02\x2d\x03"
    place = struct.pack("<6xII", mode << 16, min(offset, FULL))
    return made_on_unix + _shared_fields(entry, extra) + place + entry.name.encode() + extra
