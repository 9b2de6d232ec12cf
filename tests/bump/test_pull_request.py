"""`pins bump --pr`, against real repositories and a loopback GitHub."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import github, repos, wheels
from tests.support.repos import BRANCH, Repo
from wheelbuilder import pins
from wheelbuilder.base.git import Git
from wheelbuilder.bump import pull, summary
from wheelbuilder.bump.move import Bump
from wheelbuilder.origins.upstream import Commit
from wheelbuilder.reports import markdown
from wheelbuilder.reports.changes import Change, Diff

BOT_BRANCH = "wheelbuilder/nightly"


@dataclass
class World:
    triton: Repo
    origin: Repo
    checkout: Repo
    server: object
    wb: object

    def bump(self, *more):
        return self.wb(
            "pins",
            "bump",
            "--pins",
            self.checkout.path / "pins/nightly.toml",
            "--pr",
            "--json",
            *more,
        )

    def action(self, *more):
        return self.bump(*more).exits(0).json["pr"]["action"]

    def proposed(self):
        return self.origin.git("show", f"{BOT_BRANCH}:pins/nightly.toml")


@pytest.fixture
def world(wb, monkeypatch, no_waiting):
    triton, origin = Repo.new("triton"), Repo.new("origin", "main")
    triton.commit("Start", repos.versioned("3.5.0"))
    repos.pin_file(triton, "origin/pins/nightly.toml")
    origin.commit("Pin")
    origin.commit("Later work")
    origin.git("clone", "-q", "--depth=1", origin.url, "../checkout")
    triton.commit("[AMD] Fix a thing")
    with github.github(monkeypatch) as server:
        yield World(triton, origin, Repo(Path("checkout").absolute()), server, wb)


def test_open_no_change_update_close(world):
    forks = ({"ref": BOT_BRANCH, "repo": {"full_name": f"fork{n}/wheels"}} for n in range(5))
    world.server.pulls += [
        {"number": n, "state": "open", "head": head} for n, head in enumerate(forks, 1)
    ]
    world.bump("--dry-run").exits(0)
    assert not world.server.requests
    assert world.action() == "opened"
    head = world.origin.git("rev-parse", BOT_BRANCH)
    assert world.action() == "unchanged"
    assert world.origin.git("rev-parse", BOT_BRANCH) == head
    world.triton.commit("Another")
    assert world.action() == "updated"
    assert world.triton.head in world.proposed()
    assert world.origin.git("rev-list", "--count", f"main..{BOT_BRANCH}") == "1"
    assert "2 commits" in world.server.pulls[5]["body"]
    world.origin.commit("Bump by hand", {"pins/nightly.toml": world.proposed()})
    assert world.action() == "closed"
    assert world.action() == "unchanged"
    assert [pull["state"] for pull in world.server.pulls] == ["open"] * 5 + ["closed"]
    assert not world.origin.git("branch", "--list", BOT_BRANCH)
    assert not world.checkout.git("status", "--porcelain")


@pytest.mark.parametrize("amend", [False, True])
def test_a_persons_commit_is_never_pushed_over(world, amend):
    world.action()
    world.origin.git("switch", "-q", BOT_BRANCH)
    world.origin.git("commit", "--allow-empty", "-m", "By hand", *["--amend"] * amend)
    theirs = world.origin.head
    world.origin.git("switch", "-q", "main")
    world.triton.commit()
    world.bump().exits(1, "a person's commits")
    assert world.origin.git("rev-parse", BOT_BRANCH) == theirs


@pytest.mark.parametrize(
    ("faults", "waits"),
    [
        (
            [
                (
                    "GET",
                    (
                        403,
                        {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"},
                        "API rate limit exceeded",
                    ),
                )
            ],
            [31],
        ),
        ([("POST", (429, {"retry-after": "7"}, "secondary rate limit"))], [7]),
        ([("POST", (403, {}, "You have exceeded a secondary rate limit"))] * 2, [60, 120]),
        ([("GET", (502, {}, "")), ("POST", (503, {}, ""))], [1, 1]),
        ([("POST", "lost")], []),
        ([("POST", "lost"), ("GET", (500, {}, ""))], [1]),
    ],
)
def test_limits_outages_and_lost_replies_give_one_pull_request(world, no_waiting, faults, waits):
    world.server.faults += faults
    assert world.action() == "opened"
    assert (len(world.server.pulls), no_waiting, world.server.faults) == (1, waits, [])


def test_what_is_worth_a_retry_and_what_is_not(world, monkeypatch):
    world.server.faults += [
        ("GET", (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "9999"}, ""))
    ]
    world.bump().exits(3, "rate limit")
    world.server.faults += [("POST", (500, {}, ""))] * 5
    world.bump().exits(3, "500")
    world.server.faults += [("GET", (403, {}, f"Resource not accessible by {github.TOKEN}"))]
    ran = world.bump().exits(2, "may write pull requests")
    assert github.TOKEN not in ran.out + ran.err
    assert world.action() == "opened"
    monkeypatch.delenv("GITHUB_TOKEN")
    world.bump().exits(2, "Set GITHUB_TOKEN")


def test_a_force_pushed_upstream_leaves_the_pull_request_alone(world):
    world.action()
    before = world.proposed()
    world.triton.git(
        "reset", "--hard", world.triton.git("commit-tree", "-m", "New root", "HEAD^{tree}")
    )
    world.bump().exits(1, "was rewritten")
    assert world.proposed() == before
    assert world.action("--force") == "updated"
    assert world.server.pulls[0]["body"].startswith("- **Not a fast-forward")


def test_the_text_groups_commits_and_shows_results(world, wb):
    world.triton.commit("Use BF16 rounding", {"lib/a.cpp": ""})
    world.triton.commit("Tidy", {"third_party/amd/x.cpp": ""})
    world.triton.commit("Raise the version", {"setup.py": "", **repos.versioned("3.6.0")})
    world.triton.commit("Fixes #12, thanks @octocat <img src=x> `](x)", {"docs/a": ""})
    Path("audit.json").write_text(wb("audit", wheels.triton(entry_point=False), "--json").out)
    sides = {"wheel": "w.whl", "sha256": "0"}
    diff = Diff(sides, sides, (Change("spills", "attention on gfx1100", "50", "155", True),))
    Path("diff.json").write_text(json.dumps(diff.to_json()))
    body = world.bump("--report", "audit.json", "diff.json").exits(0).json["body"]
    assert body.startswith("- **Triton's version changes:** `3.5.0 to 3.6.0`")
    assert re.findall("^## (.*)", body, re.MULTILINE) == [
        "Results",
        "bf16, fp8 and MFMA (1)",
        "AMD back end (2)",
        "Build (1)",
        "Other (1)",
    ]
    for phrase in (
        f"==3.6.0+git{world.triton.head[:8]}`",
        "Not run: smoke, gpu.",
        "**audit failed**",
        "`50` | `155`",
    ):
        assert phrase in body
    assert not re.search("#12|@octocat|<img", body)


def test_three_thousand_commits_fit(world):
    entries = (
        f"commit refs/heads/{BRANCH}\ncommitter t <t@example.invalid> {n} +0000\ndata <<END\n{'語' * 150} {n}\nEND\n"
        + f"from {world.triton.head}\n" * (n == 0)
        + f"M 644 inline {['fp8', 'third_party/amd', 'cmake', 'docs'][n % 4]}/file\ndata <<END\n{n}\nEND\n"
        for n in range(3000)
    )
    world.triton.git("fast-import", "--quiet", input="".join(entries))
    assert world.action() == "opened"
    body = world.server.pulls[0]["body"]
    assert "3,001 commits" in body
    assert len(body.encode()) <= 65536
    assert len(re.findall(r"^- and \d+ more", body, re.MULTILINE)) == 4


@given(st.text() | st.text("@#`<|\n GH-1:/a"))
def test_any_subject_stays_inside_one_code_span(subject):
    assert re.fullmatch("`[^`\n\r]+`", span := markdown.code(subject))
    assert not re.search(r"[@#<]\w|\bGH-\d|://\w", span)
    shipped = pins.load()
    body = summary.body(Bump(shipped, shipped, {}, (Commit("a" * 40, subject, ()),)), [], [])
    assert body.splitlines()[-1].startswith(
        "- [`aaaaaaaaaa`](https://github.com/triton-lang/triton/commit/"
    )


@pytest.mark.parametrize(
    ("origin", "api", "pushes_with_token"),
    [
        ("https://github.com/example/wheels.git", "https://api.github.com", True),
        ("git@github.com:example/wheels.git", "https://api.github.com", False),
        ("https://git.example.com/example/wheels", "https://git.example.com/api/v3", True),
        (
            "ssh://git@git.example.com:22/example/wheels.git",
            "https://git.example.com/api/v3",
            False,
        ),
    ],
)
def test_the_server_follows_from_the_remote(origin, api, pushes_with_token, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", github.TOKEN)
    found = pull._github(origin)
    assert (found.api, found.repository) == (api, "example/wheels")
    assert bool(pull._push_credentials(Git(Path()), origin, found)) == pushes_with_token
    assert github.TOKEN not in repr(found)
