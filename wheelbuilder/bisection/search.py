"""Drive `git bisect` with a test, remembering verdicts so that a search can be resumed."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wheelbuilder.base import console, files, retry, text
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun
from wheelbuilder.origins.upstream import Commit, Upstream
from wheelbuilder.pins.tree import LLVM_FILES

FORMAT = 1
RETRY_SECONDS = (2.0, 10.0)
Verdict = Literal["good", "bad", "skip"]
Test = Callable[[str], tuple[Verdict, str]]
"""Judges a commit, and says why. It raises CouldNotRun for what is worth a retry."""


@dataclass(frozen=True)
class Bisection:
    """The first bad commit; or several, if skipped commits hide which it is."""

    suspects: tuple[Commit, ...]
    verdicts: dict[str, list[str]]

    @property
    def only_moved_llvm(self) -> bool:
        """Whether the culprit changed nothing but the LLVM pin, so that the fault is LLVM's."""
        paths = {path for commit in self.suspects for path in commit.paths}
        return bool(paths) and paths <= set(LLVM_FILES)


@dataclass(frozen=True)
class Search:
    """One search. `state` holds the verdicts so far."""

    upstream: Upstream
    test: Test
    state: Path

    def run(self, good: str, bad: str) -> Bisection:
        """Confirm both ends, then bisect."""
        if good == bad or not self.upstream.is_ancestor(good, bad):
            raise BadInput(
                f"{good[:10]} is not an ancestor of {bad[:10]}", "Check --good and --bad."
            )
        for commit, expected in ((good, "good"), (bad, "bad")):
            if (verdict := self._verdict(commit))[0] != expected:
                self.state.unlink()
                raise CheckFailed(
                    f"--{expected} {commit[:10]} is not {expected}: {verdict[1]}",
                    "Choose ends that the test tells apart.",
                )
        suspects = self.upstream.commits("--no-walk", *self._bisect(good, bad))
        found = Bisection(tuple(suspects), self._verdicts())
        self.state.unlink()
        return found

    def _bisect(self, good: str, bad: str) -> list[str]:
        git = self.upstream.git
        git.attempt("bisect", "reset")
        git.run("update-ref", "--no-deref", "HEAD", bad)  # a bare clone's HEAD names no commit
        step = git.attempt("bisect", "start", "--no-checkout", bad, good)
        while step.ok and not re.search(
            r"^\w{40} is the first '?bad'? commit", step.text, re.MULTILINE
        ):
            commit = git.run("rev-parse", "BISECT_HEAD").text
            step = git.attempt("bisect", self._verdict(commit)[0], commit)
        if "skip'ped commits left" not in step.text:
            step.require("bisect", "Choose ends on one line of history.", CheckFailed)
        return re.findall(r"^([0-9a-f]{40})(?: is the first|$)", step.text, re.MULTILINE)

    def _verdict(self, commit: str) -> list[str]:
        verdicts = self._verdicts()
        remembered = " (from the interrupted run)" * (commit in verdicts)
        if commit not in verdicts:
            verdicts[commit] = text.redact_all(list(self._patiently(commit)))
            files.write(self.state, files.json_bytes({"format": FORMAT, "verdicts": verdicts}))
        console.say(
            f"bisect: {commit[:10]} is {verdicts[commit][0]}: {verdicts[commit][1]}{remembered}"
        )
        return verdicts[commit]

    def _patiently(self, commit: str) -> tuple[Verdict, str]:
        try:
            return retry.call(lambda: self.test(commit), RETRY_SECONDS)
        except CouldNotRun as error:
            remedy = f"{error.remedy} The same command resumes the search."
            raise CouldNotRun(error.cause, remedy, error.output) from error

    def _verdicts(self) -> dict[str, list[str]]:
        return dict(files.read_json(self.state)["verdicts"]) if self.state.exists() else {}
