"""Yanking, promoting and pruning keep what was released, and an alias with its wheels."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import cli, released, wheels
from tests.support.indexes import WAIVED, nightly
from wheelbuilder import api
from wheelbuilder.publish.channel import Channel
from wheelbuilder.records import alias

OURS = "pytorch-triton-rocm"
STORED = cli.ROOT / "tests/stored"


@pytest.fixture
def publish(wb):
    return lambda *more: wb("publish", *WAIVED, *more).exits(0)


def alias_of(version):
    made = alias.Alias(OURS, version)
    Path(made.filename).write_bytes(made.dumps())
    return Path(made.filename)


def release(version="3.5.1"):
    """A wheel for each of two Pythons, and their alias."""
    made = [wheels.triton(version=version, tag=f"{py}-none-any") for py in ("py311", "py312")]
    return *made, alias_of(version)


def names(*paths):
    return {path.name for path in paths}


def listed(channel="test"):
    return {f.entry.filename: f.entry for f in api.index_list("index", channels=channel).files}


def yanked(channel="test"):
    return {name for name, entry in listed(channel).items() if entry.yanked is not None}


def yank(path, channel="test", **options):
    return set(api.index_yank("index", path.name, channel=channel, **options).files)


def promote(pattern):
    done = api.index_promote("index", pattern, source="test", target="stable")
    assert done.ok
    return set(done.files)


def test_an_alias_is_yanked_for_as_long_as_any_of_its_wheels_is(publish):
    one, two, shared = release()
    publish(one, two, shared, *release("3.5.1+fix1"))
    assert yank(one, reason="wrong sums") == yanked() == names(one, shared)
    assert listed()[shared.name].yanked == "wrong sums"
    yank(two)
    assert yank(one, undo=True) == names(one)
    assert yanked() == names(two, shared)
    with pytest.raises(api.BadInput, match="stays yanked"):
        yank(shared, undo=True)
    assert yank(two, undo=True) == names(two, shared)
    assert not yanked()
    assert yank(shared) == yanked() == names(shared)


def test_an_alias_stays_live_if_a_later_build_replaces_the_yanked_wheel(publish):
    one, two, shared = release()
    rebuilt = Path(one.name.replace("-py311", "-1-py311"))
    about = wheels.read(one)["pytorch_triton_rocm-3.5.1.dist-info/WHEEL"] + b"Build: 1\n"
    wheels.triton(tag="py311-none-any", info={"WHEEL": about}, folder="later").replace(rebuilt)
    publish(one, two, shared, rebuilt)
    assert yank(one) == names(one)


def test_promoting_by_file_name_takes_the_alias_unless_it_is_yanked(publish):
    sound, faulty = release(), release("3.5.1+fix1")
    publish(*sound, *faulty)
    assert promote(sound[0].name) == names(sound[0], sound[2])
    yank(faulty[0])
    assert promote("3.5.1+fix1") == names(faulty[1])


@pytest.mark.parametrize("by", ["publish", "promote"])
def test_an_alias_that_arrives_after_a_yank_is_yanked(publish, by):
    one, two, shared = release()
    publish(one, two, "--channel=stable")
    yank(one, "stable")
    if by == "publish":
        publish(shared, "--channel=stable")
    else:
        publish(one, two, shared)
        promote("*")
    assert yanked("stable") == names(one, shared)
