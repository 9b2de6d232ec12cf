"""`main.py MODULE FUNCTION TASKS.json`: do each task, printing one marked line for each."""

import importlib
import importlib.util
import json
import resource
import sys
from pathlib import Path
from typing import Any

MARK = "wheelbuilder-result "


def _import(name: str) -> Any:
    """Import from this folder as a package, without putting wheelbuilder's own on the path."""
    spec = importlib.util.spec_from_file_location("worker", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    sys.modules["worker"] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"worker.{name}")


def _causes(error: BaseException) -> str:
    """Triton wraps the error that says what is wrong in one that quotes the kernel."""
    message = getattr(error, "error_message", None) or str(error)
    while error.__cause__ is not None:
        error = error.__cause__
        message = getattr(error, "error_message", None) or str(error)
    return f"{type(error).__name__}: {message.strip()[-600:]}"


def main(module: str, function: str, tasks: str) -> None:
    """Do the tasks in order."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for task in json.loads(Path(tasks).read_bytes()):
        try:
            result = getattr(_import(module), function)(task)
        except Exception as error:
            result = {"error": _causes(error)}
        print(f"\n{MARK}{json.dumps(result)}", flush=True)
        # A GPU fault poisons the context, so the next task gets a new process.
        if "error" in result and module == "launching":
            return


if __name__ == "__main__":
    sys.path = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    main(*sys.argv[1:])
