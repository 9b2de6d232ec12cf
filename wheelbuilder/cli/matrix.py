"""List what there is to build. With --json, it is a GitHub Actions matrix.

examples:
  wheelbuilder matrix
  wheelbuilder matrix --pins torch-2.9 --json
"""

from wheelbuilder import api
from wheelbuilder.base import text


def describe(result: api.MatrixResult) -> str:
    jobs = result.to_json()["include"]
    columns = [key for key in jobs[0] if key != "pins"]  # `name` says the same, and is shorter
    return text.table([columns, *([job[key] for key in columns] for job in jobs)])
