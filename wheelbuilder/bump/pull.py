"""Keep one branch and one pull request for a pin set. The user's checkout is left as it is."""

import base64
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.base.git import Git
from wheelbuilder.bump import summary
from wheelbuilder.bump.github import GitHub, Json
from wheelbuilder.pins.edit import PinFile

BOT = "bot@wheelbuilder.invalid"
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "wheelbuilder"), ("EMAIL", BOT))
}
_REMOTE = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Proposal:
    """The bot's branch for one pin file, against the tip of `base` on `origin`."""

    git: Git
    github: GitHub
    path: Path
    base: str
    base_commit: str

    @classmethod
    def of(cls, path: Path, base: str | None) -> "Proposal":
        """Find the repository that a pin file is in, and fetch its base branch."""
        top = Git(path.resolve().parent).attempt("rev-parse", "--show-toplevel")
        top.require(f"find the git repository of {path}", "Use --pr in a checkout.", BadInput)
        git = Git(Path(top.text), _IDENTITY)
        origin = git.attempt("config", "remote.origin.url")
        origin.require("find the remote named origin", "Add it with `git remote add`.", BadInput)
        github = _github(origin.text)
        git = replace(git, settings=_push_credentials(git, origin.text, github))
        base = base or _default_branch(git)
        if not (commit := _fetch(git, base)):
            raise BadInput(f"origin has no branch {base}", "Name the right one with --base.")
        return cls(git, github, path.resolve(), base, commit)

    @property
    def branch(self) -> str:
        """The branch's name."""
        return f"wheelbuilder/{summary.slug(self.path.stem)}"

    @property
    def file(self) -> PinFile:
        """The pin file as the base branch has it."""
        content = self._content(self.base_commit, self.path)
        if content is None:
            raise BadInput(
                f"{self.path.name} is not on origin's {self.base}", "Commit and push it."
            )
        return PinFile(self.path, content)

    def propose(
        self, changes: Mapping[Path, bytes], title: str, body: str
    ) -> tuple[str, Json | None]:
        """Open, update or close the pull request; return which was done, and the pull request."""
        head, pull = _fetch(self.git, self.branch), self.github.find(self.branch)
        if not changes and pull is None:
            return "unchanged", None
        self._refuse_if_edited(head)
        if pull and not changes:
            pull = self.github.update(pull["number"], state="closed")
            if head:
                self._push("", head)
            return "closed", pull
        current = head is not None and all(self._content(head, p) == c for p, c in changes.items())
        if not current:
            self._push(self._commit(changes, title), head)
        if pull is None:
            return "opened", self.github.open(self.branch, self.base, title, body)
        if (pull.get("title"), (pull.get("body") or "").strip()) != (title, body.strip()):
            return "updated", self.github.update(pull["number"], title=title, body=body)
        return "unchanged" if current else "updated", pull

    def _refuse_if_edited(self, head: str | None) -> None:
        log = (
            self.git.run(
                "log", "--no-show-signature", "--format=%h %ae %ce", f"{self.base_commit}..{head}"
            ).text
            if head
            else ""
        )
        if theirs := [
            line.split()[0] for line in log.splitlines() if line.split()[1:] != [BOT, BOT]
        ]:
            raise CheckFailed(
                f"{self.branch} has a person's commits ({text.some(theirs)}) and was left alone",
                "Merge or close its pull request and delete the branch; the bot starts afresh.",
            )

    def _commit(self, changes: Mapping[Path, bytes], title: str) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            git = replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": f"{scratch}/index"})
            git.run("read-tree", self.base_commit)
            for path, content in changes.items():
                blob = git.run("hash-object", "-w", "--stdin", stdin=content).text
                git.run(
                    "update-index", "--add", "--cacheinfo", "100644", blob, self._relative(path)
                )
            tree = git.run("write-tree").text
        return self.git.run(
            "commit-tree", "--no-gpg-sign", "-p", self.base_commit, "-m", title, tree
        ).text

    def _push(self, commit: str, seen: str | None) -> None:
        """The lease fails the push if anybody has pushed since the branch was looked at."""
        ref = f"refs/heads/{self.branch}"
        self.git.run(
            "push",
            "--no-verify",
            f"--force-with-lease={ref}:{seen or ''}",
            "origin",
            f"{commit}:{ref}",
        )

    def _content(self, commit: str, path: Path) -> bytes | None:
        found = self.git.attempt("cat-file", "blob", f"{commit}:{self._relative(path)}")
        return found.stdout if found.ok else None

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.git.folder)


def _github(origin: str) -> GitHub:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInput("--pr needs a token", "Set GITHUB_TOKEN.")
    match = _REMOTE.fullmatch(origin)
    repository = os.environ.get("GITHUB_REPOSITORY") or (match and match[2])
    guessed = match and (
        "https://api.github.com" if match[1] == "github.com" else f"https://{match[1]}/api/v3"
    )
    api = os.environ.get("GITHUB_API_URL") or guessed
    if not (api and repository and re.fullmatch(r"[\w.-]+/[\w.-]+", repository)):
        raise BadInput(
            f"cannot tell which GitHub repository {origin} is",
            "Set GITHUB_REPOSITORY to OWNER/NAME, and GITHUB_API_URL.",
        )
    return GitHub(api.rstrip("/"), repository, token)


def _push_credentials(git: Git, origin: str, github: GitHub) -> dict[str, str]:
    """Let git use the token too, but only with the API's own server and if it has no other."""
    server = github.api.removesuffix("/api/v3").replace("://api.", "://")
    configured = git.attempt("config", "--get-urlmatch", "http.extraheader", server).ok
    if configured or not origin.startswith(f"{server}/"):
        return {}
    secret = base64.b64encode(f"x-access-token:{github.token}".encode()).decode()
    return {f"http.{server}/.extraheader": f"Authorization: basic {secret}"}


def _default_branch(git: Git) -> str:
    match = re.match(
        r"ref: refs/heads/(\S+)", git.run("ls-remote", "--symref", "origin", "HEAD").text
    )
    return match[1] if match else "main"


def _fetch(git: Git, branch: str) -> str | None:
    if not git.run("ls-remote", "origin", f"refs/heads/{branch}").text:
        return None
    # In a shallow clone, the base's own history would look like commits on the bot's branch.
    shallow = git.run("rev-parse", "--is-shallow-repository").text == "true"
    git.run("fetch", "--quiet", *["--unshallow"] * shallow, "origin", f"refs/heads/{branch}")
    return git.run("rev-parse", "FETCH_HEAD").text
