"""A real HIP on the wheel's HSA runtime."""

import re
from pathlib import Path

import pytest

from tests.support import cli, debian, real, wheels

pytestmark = [pytest.mark.real, pytest.mark.slow]
HIP_SUCCESS, HIP_ERROR_NO_DEVICE = 0, 100

# Opens each argument in turn, asks the last one for its GPUs, and shows what is mapped.
PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *last = NULL;
    for (int i = 1; i < argc; i++) {
        last = dlopen(argv[i], RTLD_NOW);
        if (!last) {
            puts(dlerror());
            return 1;
        }
    }
    int (*count_devices)(int *) = dlsym(last, "hipGetDeviceCount");
    int count;
    printf("hipGetDeviceCount: %d\n", count_devices(&count));
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        putchar(c);
    return 0;
}
"""


def test_debians_hip_of_the_pinned_rocm_runs_on_our_runtime_alone():
    system = debian.unstable("libamdhip64-6", "6.4.3").resolve() / "usr/lib/x86_64-linux-gnu"
    site = Path(wheels.unpack(real.default_wheel(), "site")).resolve()
    ours = site / wheels.AMD / "lib/libhsa-runtime64.so"
    Path("program.c").write_text(PROGRAM)
    cli.run("gcc", "-o", "program", "program.c", "-ldl").exits(0)

    def runtimes_mapped(*opened_first):
        loader = (system / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", system)
        printed = cli.run(*loader, "./program", *opened_first, "libamdhip64.so.6").exits(0).out
        status = int(re.search(r"hipGetDeviceCount: (\d+)", printed)[1])
        assert status in (HIP_SUCCESS, HIP_ERROR_NO_DEVICE)
        return set(map(Path, re.findall(r"/.*libhsa-runtime64.*", printed)))

    # Debian's own runtime is within reach, so a second copy would be mapped if ours did not serve.
    assert runtimes_mapped() == {(system / "libhsa-runtime64.so.1").resolve()}
    assert runtimes_mapped(ours) == {ours}
