"""A state folder that is damaged, private, read-only or long forsaken."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from support.commands import feeds, invoke
from support.histories import copy_of_version_1, sql

from abn_drift.store.history import FILE
from abn_drift.watch import supervisor

PAGE = 4096
NOBODY = 65534


def contents(state):
    return {path: path.read_bytes() for path in state.rglob("*") if path.is_file()}


def empty(state):
    (state / FILE).write_bytes(b"")


def zero_a_page(state):
    ((page,),) = sql(state, "SELECT rootpage FROM sqlite_master WHERE name = 'incidents'")
    with open(state / FILE, "r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))


def remove(state):
    (state / FILE).unlink()


def cut_the_network(state):
    (state / "network" / "c_ref.npy").write_bytes(b"")


@pytest.mark.parametrize("damage", [empty, zero_a_page, remove, cut_the_network])
def test_a_damaged_state_folder_is_refused_and_nothing_is_deleted(
    story, story_state, watch_once, damage
):
    damage(story_state)
    before = contents(story_state)
    done = watch_once(story_state, story.folder, status=2)
    assert "Restore" in done.stderr and "Traceback" not in done.stderr
    after = contents(story_state)
    assert before.keys() <= after.keys()
    assert all(after[path] == data for path, data in before.items() if path.name != FILE)


def test_a_damaged_network_is_called_so_whatever_its_path(story, watch_once, tmp_path):
    state = shutil.copytree(story.state, tmp_path / "allow_pickle")
    cut_the_network(state)
    assert "it is damaged" in watch_once(state, story.folder, status=2).stderr


@pytest.mark.parametrize("damage", [empty, zero_a_page])
def test_history_names_the_damage_too(story_state, damage):
    damage(story_state)
    assert "it is damaged" in invoke("history", story_state, status=2).stderr


def test_a_damaged_reference_is_no_fault_and_its_advice_works(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_FIRST_WAIT", 0.01)
    state = copy_of_version_1(tmp_path)
    (tmp_path / "gate").mkdir()
    options = "--state", state, "--once", "--backend", "pytorch"
    invoke("watch", tmp_path / "gate", *options)
    ((data,),) = sql(state, "SELECT data FROM blobs WHERE name = 'normal 0'")
    sql(
        state,
        "UPDATE blobs SET data = ? WHERE name = 'normal 0'",
        data[:-999] + bytes(999),
    )
    done = invoke("watch", tmp_path / "gate", *options, status=2)
    assert (
        "it is damaged. Restore the state folder from a backup, or learn the feed again"
        in done.stdout
    )
    assert "again: learning" in invoke("watch", f"again={tmp_path / 'gate'}", *options).stdout


def test_a_new_or_migrated_state_folder_is_its_owners_alone(story, tmp_path):
    migrated = copy_of_version_1(tmp_path)
    invoke("accept", migrated, "gate")
    for state in story.state, migrated:
        assert stat.S_IMODE(state.stat().st_mode) == 0o700
        assert stat.S_IMODE((state / FILE).stat().st_mode) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as another user")
@pytest.mark.parametrize(
    "mode, status, words", [(0o755, 0, "gate: fault"), (0o700, 2, "is private")]
)
def test_history_by_another_user_is_read_or_gives_the_real_cause(story, mode, status, words):
    invoke("history", story.state)  # That user may not be able to import what it needs.
    with tempfile.TemporaryDirectory() as folder:
        state = Path(shutil.copytree(story.state, folder, dirs_exist_ok=True))
        state.chmod(mode)
        (state / FILE).chmod(0o644)
        os.seteuid(NOBODY)
        try:
            done = invoke("history", state, status=status)
        finally:
            os.seteuid(0)
    assert words in done.stdout + done.stderr


def test_a_feed_that_nobody_has_watched_for_a_week_is_not_normal(story_state):
    invoke("accept", story_state, "gate")
    assert feeds(story_state)["gate"]["state"] == "normal"
    sql(story_state, "UPDATE feeds SET arrived_at = arrived_at - 7 * 86400")
    said = invoke("history", story_state).stdout
    assert "gate: unknown" in said and "Nothing has been tested since 20" in said
