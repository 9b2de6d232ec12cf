"""Run a repository's workflows on this machine: shell steps for real, published actions in effect.

It knows as much of GitHub Actions as the workflows use, and fails on anything else.
"""

import glob
import json
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support import cli

EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[A-Za-z_][\w.-]*")
AS_PYTHON = {"&&": " and ", "||": " or ", "!": " not "}
STATUS_FUNCTION = re.compile(r"(cancelled|failure)\(")


def evaluate(expression, context):
    """An expression's value. `context` maps dotted names to values; any other name is empty."""

    def translate(match):
        word = match[0]
        if word.startswith("'") or word in ("fromJSON", "cancelled", "failure"):
            return word
        return AS_PYTHON.get(word) or repr(context.get(word, ""))

    functions = {
        "fromJSON": json.loads,
        "cancelled": lambda: False,
        "failure": lambda: context["failed"],
    }
    return eval(TOKEN.sub(translate, expression).strip(), functions)


def value_of(written, context):
    if not isinstance(written, str):
        return written
    if written.count("${{") == 1 and EXPRESSION.fullmatch(written):
        return evaluate(written[3:-2], context)
    return EXPRESSION.sub(lambda match: as_text(evaluate(match[1], context)), written)


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def values_of(mapping, context):
    return {key: value_of(written, context) for key, written in mapping.items()}


def under(prefix, mapping):
    return {f"{prefix}.{key}": value for key, value in mapping.items()}


def is_due(job_or_step, context):
    condition = job_or_step.get("if", "'always'").removeprefix("${{").removesuffix("}}")
    if context["failed"] and not STATUS_FUNCTION.search(condition):
        return False
    return evaluate(condition, context)


def shell_steps(repository):
    """Every script in a repository's workflows and actions."""
    steps = []
    for path in Path(repository).glob(".github/workflows/*.yml"):
        for job in yaml.safe_load(path.read_text())["jobs"].values():
            steps += job.get("steps", [])
    for path in Path(repository).glob(".github/actions/*/action.yml"):
        steps += yaml.safe_load(path.read_text())["runs"]["steps"]
    return {step["run"] for step in steps if "run" in step}


@dataclass
class Actions:
    """A repository's Actions. `env` is every runner's environment."""

    repository: Path
    folder: Path
    env: dict
    variables: dict
    token: str
    scripts_run: set = field(default_factory=set)
    caches: dict = field(default_factory=dict)
    runs: int = 0

    def dispatch(self, name, **inputs):
        self.runs += 1
        run = Run(self, self.new_folder())
        run.workflow(f".github/workflows/{name}", inputs)
        return run

    def new_folder(self):
        self.folder.mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.folder))


@dataclass
class Run:
    """One run. `results` has each job's, and `used` the published actions in their order."""

    actions: Actions
    artifacts: Path
    results: dict = field(default_factory=dict)
    used: list = field(default_factory=list)
    attested: list = field(default_factory=list)
    log: str = ""

    def ends(self, **results):
        assert self.results == results, self.log
        return self

    def workflow(self, path, inputs):
        """Run the jobs in the file's order; return whether none failed."""
        document = yaml.safe_load((self.actions.repository / path).read_text())
        trigger = document[True]["workflow_dispatch"] or {}  # YAML reads `on` as true
        defaults = {key: spec.get("default") for key, spec in trigger.get("inputs", {}).items()}
        context = {
            **under("inputs", defaults | inputs),
            **under("vars", self.actions.variables),
            **under("github", {"token": self.actions.token, "run_id": self.actions.runs}),
        }
        for name, job in document["jobs"].items():
            needs = job.get("needs", [])
            needs = [needs] if isinstance(needs, str) else needs
            context["failed"] = any(context[f"needs.{need}.result"] != "success" for need in needs)
            result = "skipped"
            if is_due(job, context):
                result = "success" if self._job(name, job, context) else "failure"
            self.results[name] = context[f"needs.{name}.result"] = result
        return "failure" not in self.results.values()

    def _job(self, name, job, shared):
        if "uses" in job:
            return self.workflow(job["uses"], values_of(job["with"], shared))
        matrix = value_of(job.get("strategy", {}).get("matrix", {"include": [{}]}), shared)
        passed = True
        for row in matrix["include"]:
            context = {**shared, **under("matrix", row), "failed": False}
            context["runner.temp"] = str(self.actions.new_folder())
            env = values_of(job.get("env", {}), context)
            self._steps(job["steps"], context, env, self.actions.new_folder())
            shared |= under(f"needs.{name}.outputs", values_of(job.get("outputs", {}), context))
            passed = passed and not context["failed"]
        return passed

    def _steps(self, steps, context, env, workspace):
        for step in steps:
            if not is_due(step, context):
                continue
            inputs = values_of(step.get("with", {}), context)
            if "run" in step:
                self._shell(step, context, env | values_of(step.get("env", {}), context), workspace)
            elif step["uses"].startswith("./"):
                self._composite(workspace / step["uses"], inputs, context, env, workspace)
            else:
                self._published(step["uses"].partition("@")[0], inputs, workspace)

    def _composite(self, folder, inputs, context, env, workspace):
        action = yaml.safe_load((folder / "action.yml").read_text())
        defaults = {key: spec.get("default") for key, spec in action["inputs"].items()}
        inner = {**context, **under("inputs", defaults | inputs), "failed": False}
        env = {**env, "GITHUB_ACTION_PATH": str(folder)}
        self._steps(action["runs"]["steps"], inner, env, workspace)
        context["failed"] |= inner["failed"]

    def _shell(self, step, context, env, workspace):
        script = step["run"]
        # The jobs share one Python, so only the first has to install into it.
        if "pip install" in script and script in self.actions.scripts_run:
            return
        self.actions.scripts_run.add(script)
        output, summary = (self.actions.new_folder() / name for name in ("output", "summary"))
        output.touch()
        summary.touch()
        env = {
            **self.actions.env,
            **{name: as_text(value) for name, value in env.items()},
            "RUNNER_TEMP": context["runner.temp"],
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
        }
        ran = cli.run("bash", "-eo", "pipefail", "-c", script, cwd=workspace, env=env)
        self.log += f"$ {script}\n{ran.out}{ran.err}{summary.read_text()}"
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        context |= under(f"steps.{step.get('id')}.outputs", outputs)
        context[f"steps.{step.get('id')}.outcome"] = "failure" if ran.code else "success"
        context["failed"] |= ran.code != 0

    def _published(self, action, inputs, workspace):
        self.used.append(action)
        path = workspace / inputs.get("path", "")
        match action:
            case "actions/checkout":
                cli.run("git", "clone", "-q", self.actions.repository, workspace).exits(0)
            case "actions/upload-artifact":
                stored = self.artifacts / inputs["name"]
                stored.mkdir()
                for file in path.iterdir() if path.is_dir() else glob.glob(str(path)):
                    shutil.copy(file, stored)
            case "actions/download-artifact":
                for stored in self.artifacts.glob(inputs.get("name") or inputs["pattern"]):
                    shutil.copytree(stored, path, dirs_exist_ok=True)
            case "actions/cache/save":
                saved = shutil.copytree(path, self.actions.new_folder() / "cache")
                assert self.actions.caches.setdefault(inputs["key"], saved) == saved
            case "actions/cache/restore":
                keys = [k for k in self.actions.caches if k.startswith(inputs["restore-keys"])]
                if keys:
                    shutil.copytree(self.actions.caches[keys[-1]], path)
            case "actions/attest-build-provenance":
                self.attested += [file.name for file in workspace.glob(inputs["subject-path"])]
            case _:
                assert action in ("actions/setup-python", "aws-actions/configure-aws-credentials")
