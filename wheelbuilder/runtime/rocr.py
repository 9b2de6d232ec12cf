"""Get ROCR-Runtime's source, and compile libhsa-runtime64 from it in the sandbox."""

import re
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import archives, download, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun, WheelbuilderError
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import RuntimeSource
from wheelbuilder.pins.versions import rocm_series
from wheelbuilder.sandbox import Job, Sandbox, compile, preflight
from wheelbuilder.sandbox.compile import Jobs
from wheelbuilder.toolchain import flags
from wheelbuilder.toolchain.install import Environment

JOB_BYTES = 700_000_000
WORK_BYTES = 500_000_000
_PROBE = "kernel void probe(global float *x) { x[get_global_id(0)] *= 2; }\n"


def fetch(pins: Pins, cache: Cache) -> tuple[RuntimeSource, Path]:
    """The first origin that is cached, or else the first that can be had."""
    for source in pins.rocm.sources:
        if path := download.cached(cache, source.file, source.sha256):
            return source, path
    failures: list[WheelbuilderError] = []
    for source in pins.rocm.sources:
        origins = source.origins(pins.mirrors)
        try:
            return source, download.fetch(cache, source.file, source.sha256, origins)
        except (CouldNotRun, CheckFailed) as error:
            failures.append(error)
    worst = min(failures, key=lambda failure: failure.exit_code)
    raise type(worst)("\n".join(failure.cause for failure in failures), worst.remedy)


def unpack(archive: Path, folder: Path) -> Path:
    """The source tree, which from ROCm 7.2 is one project of rocm-systems."""
    top = archives.unpack(archive, folder)
    for tree in (top / "projects/rocr-runtime", top):
        if (tree / "runtime/hsa-runtime/CMakeLists.txt").is_file():
            return tree
    raise BadInput(
        f"{archive.name} is not the source of ROCR-Runtime 6.3 or later",
        "Fix [[rocm.source]] in the pin file, or use --rocm PREFIX.",
    )


@dataclass(frozen=True)
class Build:
    """One compilation of a source tree, in `work`."""

    pins: Pins
    tree: Path
    work: Path
    tools: Environment
    sandbox: Sandbox

    def run(self, jobs: int | None) -> Path:
        """Check what can be checked, then compile; return the folder with the library."""
        preflight.resources(self.work, WORK_BYTES, JOB_BYTES // 2)
        oldest = {"cmake": "3.20", "ninja": "1.10", "g++": "13", "clang": "19"}
        preflight.tools(
            self.sandbox, self._job(), {self.tools.tool(n): v for n, v in oldest.items()}
        )
        self._check_versions()
        self._check_targets()
        what = f"ROCR-Runtime {self.pins.rocm.version}"
        compile.run(self.sandbox, what, self._cmake, Jobs.fitting(JOB_BYTES, JOB_BYTES, jobs))
        return next(self.work.glob("build/**/libhsa-runtime64.so")).parent

    def _job(self, *argv: str | Path) -> Job:
        env = flags.build_env(self.tools, {self.tree: "/rocr", self.work: "/work"})
        env["LDFLAGS"] += " -Wl,--exclude-libs,ALL"
        env["HIP_DEVICE_LIB_PATH"] = str(self.tools.prefix / "lib/amdgcn/bitcode")
        # This goes into the library, where the audit and `doctor` read its ROCm version.
        env["ROCM_BUILD_ID"] = f"rocm-rel-{rocm_series(self.pins.rocm.version)}-wheelbuilder"
        return Job(argv, self.work, env, (self.tools.prefix, self.tree))

    def _cmake(self, jobs: Jobs) -> Job:
        options = ("BUILD_TYPE=Release", "INSTALL_PREFIX=/opt/rocm")
        return self._job(
            *("/bin/sh", "-ec", f'cmake "$@"; ninja -C build -j{jobs.compile} hsa-runtime64', "sh"),
            *("-GNinja", "-S", self.tree, "-B", self.work / "build", *flags.CMAKE_OPTIONS),
            *(f"-DCMAKE_{option}" for option in options),
            # With git on PATH, the version string would depend on the builder.
            *("-DBUILD_SHARED_LIBS=ON", "-DIMAGE_SUPPORT=ON", "-DGIT=OFF"),
        )

    def _check_versions(self) -> None:
        pinned = self.pins.rocm.version
        for package in self.tools.packages:
            if package.name.startswith("rocm-") and not f"{package.version}.".startswith(
                f"{pinned}."
            ):
                raise CheckFailed(
                    f"the toolchain has {package.name} {package.version}, but ROCm is {pinned}",
                    "Run `wheelbuilder pins lock --upgrade`.",
                )

    def _check_targets(self) -> None:
        """Link a kernel for each pinned target, and each that the image kernels are built for."""
        lists = self.tree.glob("runtime/hsa-runtime/image/blit_src/CMakeLists.txt")
        built = re.findall(r'[";](gfx\w+)', "".join(p.read_text(errors="replace") for p in lists))
        targets = dict.fromkeys([*(target.name for target in self.pins.wheel.targets), *built])
        (self.work / "probe.cl").write_text(_PROBE)
        clang = "clang -x cl -target amdgcn-amd-amdhsa -mcpu=$t -o probe.hsaco probe.cl"
        script = f'for t; do {clang} || echo "rejected $t"; done'
        result = self.sandbox.capture(self._job("/bin/sh", "-c", script, "sh", *targets))
        if rejected := re.findall(r"^rejected (\w+)", result.text, re.MULTILINE):
            raise CheckFailed(
                f"the toolchain cannot assemble for {text.some(rejected, 6)}",
                "Fix wheel.targets, or pin a ROCm whose compiler knows that GPU.",
                result.tail,
            )
