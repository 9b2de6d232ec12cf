"""Run compilers with no network, read-only inputs and an explicit environment."""

from wheelbuilder.sandbox.choose import ENGINES, Sandbox
from wheelbuilder.sandbox.job import Job

__all__ = ["ENGINES", "Job", "Sandbox"]
