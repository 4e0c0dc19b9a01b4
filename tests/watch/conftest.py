import shutil
from types import SimpleNamespace

import pytest
from support.commands import STORY, aged, invoke
from support.filming import webhook, write_days

from abn_drift import save_detector
from abn_drift.store.history import History


@pytest.fixture(scope="session")
def saved_camera(camera, tmp_path_factory):
    """The folder of a detector that was fitted on the camera of `STORY`."""
    folder = tmp_path_factory.mktemp("detector")
    save_detector(camera, folder)
    return folder


@pytest.fixture(scope="session")
def watch_once(saved_camera):
    """A function that runs `watch --once` with that detector, given a state folder and other arguments."""

    def run(state, *arguments, status=0):
        options = "--state", state, "--detector", saved_camera, "--once"
        return invoke("watch", *arguments, *options, status=status)

    return run


@pytest.fixture(scope="session")
def story(watch_once, tmp_path_factory):
    """One run on `STORY`, with a webhook and a page. Tests must leave its folders as they are."""
    root = tmp_path_factory.mktemp("story")
    folder = aged(write_days(root / "gate", STORY))
    with webhook() as (address, messages):
        alerts = "--notify", f"json://user:hunter2@{address}/hook", "--notify-pictures"
        done = watch_once(root / "state", folder, *alerts, "--html", root / "page.html")
    return SimpleNamespace(
        folder=folder,
        state=root / "state",
        stdout=done.stdout,
        stderr=done.stderr,
        messages=messages,
        page=(root / "page.html").read_text(),
    )


@pytest.fixture
def story_state(story, tmp_path):
    """A copy of the state folder after `STORY`, whose feed `gate` had a blur and has moved."""
    return shutil.copytree(story.state, tmp_path / "state")


@pytest.fixture
def history(tmp_path):
    """An empty history in `tmp_path`."""
    with History(tmp_path, create=True) as history:
        yield history


@pytest.fixture
def gate(history):
    """The record of a new feed in that history."""
    return history.feeds.get_or_add("gate")
