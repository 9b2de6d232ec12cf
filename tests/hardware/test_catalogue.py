"""Kernels of the catalogue that any GPU has give their references' values."""

import pytest
from workers import this_gpu, work

pytest.importorskip("ml_dtypes")  # the references round with it


@pytest.mark.parametrize("kernel", ["dot_bf16", "bf16_rounding", "convert_fp8e5", "attention"])
def test_a_kernel_matches_its_reference(kernel, tmp_path):
    task = {"kernel": kernel, "device": 0, "backend": this_gpu()["gpu"]["backend"]}
    answer = work("launching", task | {"tolerance": 0, "wrong": []}, tmp_path)
    assert answer["values"]["mismatch"] is None
