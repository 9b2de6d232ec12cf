"""`floor.py WHEEL`: the least that any audit must do. Inflate and hash, on two threads."""

import hashlib
import os
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

from isal import isal_zlib

STEP = 1 << 17


def _digest(file: int, member: zipfile.ZipInfo) -> bytes:
    lengths = struct.unpack("<HH", os.pread(file, 4, member.header_offset + 26))
    start = member.header_offset + 30 + sum(lengths)
    end, inflater, hasher = (
        start + member.compress_size,
        isal_zlib.decompressobj(-15),
        hashlib.sha256(),
    )
    for at in range(start, end, STEP):
        data = os.pread(file, min(STEP, end - at), at)
        hasher.update(inflater.decompress(data) if member.compress_type else data)
    return hasher.digest()


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as stream, ThreadPoolExecutor(2) as pool:
        members = sorted(zipfile.ZipFile(stream).infolist(), key=lambda m: -m.file_size)
        list(pool.map(_digest, [stream.fileno()] * len(members), members))
