"""Merge one wheel's reports, from any machines, into JSON, JUnit and one HTML page.

examples:
  wheelbuilder report dist/*.whl
  wheelbuilder report dist/*.whl mi300/*.gpu-*.json mi250/*.gpu-*.json --out merged
"""

from wheelbuilder import api
from wheelbuilder.cli.common import lines


def describe(result: api.ReportResult) -> str:
    outcomes = ", ".join(f"{report.kind} {report.verdict}" for report in result.reports)
    return lines(outcomes, *map(str, result.files))
