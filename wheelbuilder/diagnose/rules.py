"""What `doctor` can find."""

from wheelbuilder.reports.findings import Rule

_ONE_TRITON = "Uninstall every Triton distribution, then install one."
NO_TRITON = Rule("triton-missing", "error", "Install the wheel, or give another --python.")
OVERWRITTEN = Rule("triton-overwritten", "error", _ONE_TRITON)
IMPORT = Rule("import-failed", "error", "Give that message to `wheelbuilder explain -`.")
REQUIREMENT = Rule("torch-requirement", "error", "Install the Triton that torch names.")
BACKEND = Rule("wrong-backend", "error", "Install the ROCm builds of torch and Triton.")
OLD_LIBSTDCXX = Rule(
    "libstdcxx-too-old",
    "error",
    "Update that libstdc++, or take its folder out of LD_LIBRARY_PATH.",
)
NO_HIP = Rule(
    "hip-missing", "error", "Install ROCm, a ROCm torch, or a wheel built with --bundle full."
)
CLASH = Rule(
    "runtime-clash", "error", "Unset TRITON_LIBHIP_PATH, or use a wheel that bundles no HIP."
)
MIXED = Rule("rocm-mixed", "error", "Use one ROCm release for torch, Triton and the runtime.")
NO_GPU = Rule(
    "gpu-missing", "warning", "Load the amdgpu driver; give a container /dev/kfd and /dev/dri."
)
ACCESS = Rule(
    "gpu-access", "error", "Join the render and video groups; give a container the device."
)
VISIBILITY = Rule("gpu-visibility", "error", "Set only one of the *_VISIBLE_DEVICES variables.")
WSL = Rule(
    "wsl-runtime", "error", "Use a wheel built with --bundle none, and WSL's own HSA runtime."
)
IDS = Rule(
    "amdgpu-ids",
    "warning",
    "Harmless: only the GPU's name is lost. Install libdrm's data to quiet it.",
)
CACHE = Rule("cache-damaged", "error", "Run `wheelbuilder doctor --clean-cache`.")
