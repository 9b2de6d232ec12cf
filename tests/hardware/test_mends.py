"""The mends' own lines, turned on for whichever GPU is here, give torch's bits."""

import inspect

import pytest
import torch
import triton
import triton.language as tl
from triton.language import semantic
from workers import PACKAGE

BLOCK = 256
# NVIDIA has no FNUZ, so OCP's formats take its place there.
FORMATS = [torch.float8_e4m3fn, torch.float8_e5m2]
FOR_THIS_GPU = {'"hip"': '"cuda"', '"gfx1"': '"sm"', "fp8e4b8": "fp8e4nv", "fp8e5b16": "fp8e5"}
if torch.version.hip:
    FORMATS = [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
    FOR_THIS_GPU = {'"gfx1"': '"gfx"', '"gfx94"': '"none"'}


@triton.jit
def convert(source, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(source + at).to(out.dtype.element_ty))


@triton.jit
def multiply(left, right, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(left + at) * tl.load(right + at))


@pytest.fixture(autouse=True)
def mended(monkeypatch, tmp_path):
    source = inspect.getsource(semantic)
    for name in ("fnuz-bf16", "bf16-product"):
        patch = (PACKAGE / f"pins/mends/{name}.patch").read_text()
        old, *new = (line[1:] for line in patch.split("@@\n")[1].splitlines())
        lines = "\n".join(new)
        for there, here in FOR_THIS_GPU.items():
            lines = lines.replace(there, here)
        assert source.count(old) == 1
        source = source.replace(old, lines)
    patched = dict(vars(semantic))
    exec(source, patched)
    for method in ("cast", "mul"):
        monkeypatch.setattr(
            semantic.TritonSemantic, method, getattr(patched["TritonSemantic"], method)
        )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def launch(kernel, *inputs, dtype):
    out = torch.empty_like(inputs[0], dtype=dtype)
    compiled = kernel[(len(out) // BLOCK,)](*inputs, out, BLOCK)
    assert "xf32>" in compiled.asm["ttir"]  # the mend was taken
    return out


def assert_same_bits(ours, torchs):
    bits = {1: torch.uint8, 2: torch.int16}[ours.element_size()]
    both_nan = ours.float().isnan() & torchs.float().isnan()
    assert ((ours.view(bits) == torchs.view(bits)) | both_nan).all()


@pytest.mark.parametrize("fp8", FORMATS)
def test_every_fp8_value_becomes_torchs_bf16(fp8):
    codes = torch.arange(256, device="cuda").to(torch.uint8).view(fp8)
    assert_same_bits(launch(convert, codes, dtype=torch.bfloat16), codes.to(torch.bfloat16))


@pytest.mark.parametrize("fp8", FORMATS)
def test_every_bf16_value_in_range_becomes_torchs_fp8(fp8):
    values = torch.arange(1 << 16, device="cuda").to(torch.int16).view(torch.bfloat16)
    # Past the largest value, Triton saturates and torch does not, with or without the mend.
    values = torch.where(values.abs() <= torch.finfo(fp8).max, values, 0)
    assert_same_bits(launch(convert, values, dtype=fp8), values.to(fp8))


def test_a_million_bf16_products_are_torchs():
    torch.manual_seed(0)
    bits = torch.randint(-(1 << 15), 1 << 15, (2, 1 << 20), dtype=torch.int16, device="cuda")
    left, right = bits.view(torch.bfloat16)
    assert_same_bits(launch(multiply, left, right, dtype=torch.bfloat16), left * right)
