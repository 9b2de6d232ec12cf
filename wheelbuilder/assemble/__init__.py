"""Assemble the wheel from Triton's and the runtime, in one write."""

from wheelbuilder.assemble.write import assemble, runtime_alone, wheel_name

__all__ = ["assemble", "runtime_alone", "wheel_name"]
