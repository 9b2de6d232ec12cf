"""`probe.py PRELOAD LIBRARY`: load a library, call hsa_init if it has it, and print JSON.

Run as a script, under the loader of the oldest system that the wheel promises to work on.
"""

import ctypes
import json
import os
import sys

if __name__ == "__main__":
    # Mapped first, the old libstdc++ answers to its SONAME whatever a search path holds.
    for preload in sys.argv[1].split(":"):
        ctypes.CDLL(preload)
    library = ctypes.CDLL(sys.argv[2], os.RTLD_NOW)
    status = library.hsa_init() if "libhsa-runtime64" in os.path.basename(sys.argv[2]) else None
    with open("/proc/self/maps") as maps:
        mapped = sorted({line[line.index("/") : -1] for line in maps if ".so" in line})
    answer = {"hsa_init": status, "glibc": os.confstr("CS_GNU_LIBC_VERSION"), "mapped": mapped}
    print(json.dumps(answer), flush=True)
    os._exit(0)
