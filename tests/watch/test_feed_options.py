"""Feeds that each have their own options, and edits of a running config."""

import json
import shutil
import signal

import numpy as np
import pytest
from support import FIXTURES
from support.classifiers import small_resnet
from support.commands import STORY, aged, feeds, incidents, invoke, watching
from support.feeds import blurred, days
from support.filming import wait_for, webhook, write_days, write_video
from support.histories import add_incident

from abn_drift.store.history import History
from abn_drift.store.sessions import SessionStore
from abn_drift.watch.targets import targets_of


def write_config(folder, top="", **tables):
    """Write a config whose feeds are the subfolders of their names, with further keys for each."""
    lines = ['state = "state"', 'metrics = "off"', top]
    for name, keys in tables.items():
        lines += [f"[feeds.{name}]", f'source = "{name}"']
        lines += [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items()]
    (folder / "watch.toml").write_text("\n".join(lines))
    return folder / "watch.toml"


def run(folder, top="", status=0, **tables):
    aged(folder)
    return invoke("watch", "--config", write_config(folder, top, **tables), "--once", status=status)


def kinds(state, feed):
    return [each["cause_kind"] for each in incidents(state) if each["feed"] == feed]


def with_poster(frames):
    frames = frames.copy()
    frames[:, :16, :14] = 250
    return frames


def test_each_feed_tells_its_own_recipients(saved_camera, tmp_path):
    for name in "gate", "dock", "yard":
        write_days(tmp_path / name, STORY[:96])
    with webhook() as (first, heard_first), webhook() as (second, heard_second):
        top = f'detector = "{saved_camera}"\nnotify = ["json://{first}"]'
        dock = {"notify": f"json://{second}", "notify_pictures": True}
        done = run(tmp_path, top, gate={}, dock=dock, yard={"notify": []})
    for heard, name, has_pictures in (heard_first, "gate", False), (heard_second, "dock", True):
        (message,) = heard
        assert (message["title"][:4], bool(message["attachments"])) == (name, has_pictures)
    assert "yard: Check" in done.stdout


def test_a_fault_that_ends_before_min_duration_leaves_no_trace(saved_camera, tmp_path):
    write_days(tmp_path / "gate", STORY)
    top = f'detector = "{saved_camera}"\nmin_duration = "6d"'
    assert "began" not in run(tmp_path, top, gate={}).stdout
    assert incidents(tmp_path / "state") == []
    assert feeds(tmp_path / "state")["gate"]["state"] == "unknown"  # It has moved, four days ago.

    write_days(tmp_path / "gate", np.roll(days(3, 5), 2, 2), first=len(STORY))
    assert run(tmp_path, top, gate={}).stdout.count("began") == 1
    (move,) = incidents(tmp_path / "state")
    assert (move["start"][:10], move["noticed"][:10]) == ("2024-03-13", "2024-03-19")


def test_a_feed_has_its_own_sensitivity_until_the_key_goes(saved_camera, tmp_path):
    def level():
        with History(tmp_path / "state") as history:
            return SessionStore(history, history.feeds.named("gate")).read().settings.p_val

    for day, (keys, expected) in enumerate([({"sensitivity": "low"}, 0.005), ({}, 0.05)]):
        write_days(tmp_path / "gate", days(1, day), first=12 * day)
        run(tmp_path, gate={"detector": saved_camera, **keys})
        assert level() == expected


def test_feeds_share_a_detector_that_they_both_name_and_follow_a_new_one(saved_camera, tmp_path):
    for name in "gate", "dock":
        write_days(tmp_path / name, STORY[:96])
    copy = shutil.copytree(saved_camera, tmp_path / "copy")
    run(tmp_path, gate={"detector": saved_camera}, dock={"detector": copy})
    state = tmp_path / "state"
    assert kinds(state, "gate") == kinds(state, "dock") == ["blur"]
    assert [path.name for path in state.glob("network*")] == ["network-1"]

    # The command line names no detector, and so changes none.
    assert (
        "learnt again" not in invoke("watch", tmp_path / "gate", "--state", state, "--once").stderr
    )
    other = FIXTURES / "format-2" / "periods"
    done = run(tmp_path, gate={"detector": other}, dock={"detector": copy})
    assert "gate: Its model or detector has changed" in done.stderr
    assert [feed["network"] for _, feed in sorted(feeds(state).items())] == [1, 2]
    run(tmp_path, gate={"detector": copy})
    run(tmp_path, gate={"detector": copy})
    assert [path.name for path in state.glob("network*")] == ["network-1"]


def test_a_feed_learns_on_its_own_model(tmp_path):
    for part in small_resnet():
        part.save_pretrained(tmp_path / "resnet")
    write_days(tmp_path / "gate", np.concatenate([days(12, 1), blurred(days(2, 2))]))
    gate = {"model": "resnet", "learn": "10d"}
    run(tmp_path, 'backend = "pytorch"', gate=gate)
    assert kinds(tmp_path / "state", "gate") == ["blur"]
    assert "confidence" in invoke("history", tmp_path / "state", "--readings").stdout
    assert "learnt again" not in run(tmp_path, 'backend = "pytorch"', gate=gate).stderr


def test_ignoring_an_area_learns_the_feed_again_and_only_other_faults_count(tmp_path):
    state, top = tmp_path / "state", 'learn = "10d"\nbackend = "pytorch"'
    write_days(tmp_path / "gate", np.concatenate([days(12, 1), with_poster(days(3, 2))]))
    run(tmp_path, top, gate={})
    assert kinds(state, "gate") == ["local obstruction"]

    gate = {"ignore": [[0, 0, 0.45, 0.5]]}
    done = run(tmp_path, top, gate=gate)
    assert "ignored areas have changed" in done.stderr and "The detector is ready" in done.stderr
    write_days(tmp_path / "gate", np.concatenate([with_poster(days(3, 3)), days(2, 4)]), first=180)
    invoke("watch", aged(tmp_path / "gate"), "--state", state, "--once")  # It keeps the areas.
    assert feeds(state)["gate"]["state"] == "normal"
    write_days(tmp_path / "gate", blurred(days(2, 5)), first=240)
    run(tmp_path, top, gate=gate)
    assert kinds(state, "gate") == ["local obstruction", "blur"]
    assert feeds(state)["gate"]["images"] == 264


def test_a_detector_cannot_ignore_an_area(saved_camera, tmp_path):
    (tmp_path / "gate").mkdir()
    gate = {"detector": saved_camera, "ignore": [[0, 0, 1, 0.1]]}
    assert "feeds.gate.ignore" in run(tmp_path, status=2, gate=gate).stderr


@pytest.mark.slow
def test_edits_add_alter_and_stop_feeds_and_a_bad_one_changes_nothing(saved_camera, tmp_path):
    state, top = tmp_path / "state", f'detector = "{saved_camera}"'

    def film(name, day, frames=None):
        frames = STORY[12 * day :][:12] if frames is None else frames
        write_days(tmp_path / name, frames, first=12 * day)

    def wait_for_images(**counts):
        wait_for(
            lambda: counts.items() <= {n: f["images"] for n, f in feeds(state).items()}.items()
        )

    film("gate", 0)
    film("dock", 0)
    with watching("--config", write_config(tmp_path, top, gate={})) as process, webhook() as hook:
        wait_for_images(gate=12)
        write_config(tmp_path, top, gate={}, dock={})
        wait_for_images(dock=12)

        bad_edits = {
            "feeds.dock.fps": (top, {"fps": -1}),
            "feeds.dock: ": (top, {"detector": "absent"}),
            "state: Expected it to stay": None,
        }
        for day, (message, edit) in enumerate(bad_edits.items(), 1):
            if edit:
                write_config(tmp_path, edit[0], dock=edit[1])
            else:
                text = write_config(tmp_path, top, dock={}).read_text()
                (tmp_path / "watch.toml").write_text(text.replace('"state"', '"other"'))
            wait_for(lambda: message in invoke("history", state).stdout)  # noqa: B023
            film("gate", day)
            wait_for_images(gate=12 * (day + 1))

        address, posts = hook
        write_config(tmp_path, top, dock={"webhook": f"http://{address}"})
        wait_for(lambda: not feeds(state)["gate"]["is_watched"])
        film("gate", 4)
        film("dock", 1, STORY[48:96])
        assert wait_for(lambda: posts)[0]["feed"] == "dock"
        process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate(timeout=60)
    assert feeds(state)["gate"]["images"] == 48
    assert "Altered: dock. Stopped: gate." in stderr
    assert "has no effect" not in stdout


class TestAnEditLearnsOnlyWhatWasNormal:
    TOP = 'learn = "9d"\nbackend = "pytorch"'

    @pytest.fixture(scope="class")
    def learnt(self, tmp_path_factory):
        root = tmp_path_factory.mktemp("learnt")
        write_days(root / "gate", days(14, 1))
        run(root, self.TOP, gate={})
        return root

    @pytest.fixture
    def root(self, learnt, tmp_path):
        return shutil.copytree(learnt, tmp_path / "root")

    def go_on(self, root, n_moved_days=0, edit=0, **keys):
        """Add days of a moved camera, watch with some area ignored, and return the feed's state and log."""
        first = feeds(root / "state")["gate"]["images"]
        if n_moved_days:
            write_days(root / "gate", np.roll(days(n_moved_days, first), 2, 2), first)
        areas = [[0, 0, 0.1 * edit, 0.1]] if edit else []
        done = run(root, self.TOP, gate={"ignore": areas, **keys})
        return feeds(root / "state")["gate"]["state"], done.stderr

    def test_after_two_edits_a_fault_is_found_again(self, root):
        self.go_on(root, 10)
        self.go_on(root, edit=1)
        self.go_on(root, edit=2)
        assert self.go_on(root, 2, edit=2)[0] == "fault"

    def test_a_fault_that_has_yet_to_last_is_not_learnt(self, root):
        self.go_on(root, 7, min_duration="12d")
        self.go_on(root, edit=1, min_duration="12d")
        assert self.go_on(root, 2, edit=1)[0] == "fault"

    def test_without_earlier_files_it_waits_for_an_accept(self, root):
        self.go_on(root, 2)
        for path in sorted(root.glob("gate/*"))[:-12]:
            path.unlink()
        self.go_on(root)
        state, log = self.go_on(root, 2, edit=1)
        assert state == "fault" and "wait until its incident is over" in log
        invoke("accept", root / "state", "gate")
        assert self.go_on(root, 1, edit=1)[0] == "learning"

    def test_a_view_that_was_dropped_is_not_learnt_again(self, root):
        self.go_on(root, 2)
        invoke("feeds", root / "state", "relearn", "gate")
        self.go_on(root, 1)
        self.go_on(root, edit=1)
        assert self.go_on(root, 11, edit=1)[0] == "normal"


def test_a_feed_that_swaps_its_detector_for_ignored_areas_learns(saved_camera, tmp_path):
    write_days(tmp_path / "gate", days(2, 1))
    run(tmp_path, gate={"detector": saved_camera})
    run(tmp_path, gate={"ignore": [[0, 0, 0.5, 0.5]]})
    feed = feeds(tmp_path / "state")["gate"]
    assert (feed["state"], feed["network"]) == ("learning", 0)


def test_a_video_file_is_learnt_again_from_itself(tmp_path):
    write_video(tmp_path / "clip.mkv", days(20, 1))
    for areas in [], [[0, 0, 0.2, 0.2]]:
        table = f'[feeds.clip]\nsource = "clip.mkv"\nignore = {areas}'
        assert "The detector is ready" in run(tmp_path, f'backend = "pytorch"\n{table}').stderr


@pytest.mark.parametrize("later", [["yard", "gate"], ["gate"], ["dock", "gate"]])
def test_a_waiting_alert_keeps_its_team_whatever_the_order_of_the_tables(later, history):
    def direct(names):
        urls = {name: f"http://127.0.0.1/hook?team={name}" for name in names}
        targets = targets_of([], list(urls.values()))
        ids = [history.feeds.get_or_add(name).id for name in names]
        routes = {feed: [target.name] for feed, target in zip(ids, targets)}
        history.outbox.set_targets([target.name for target in targets], routes)
        return targets

    direct(["gate", "yard"])
    add_incident(history, history.feeds.named("gate"), start=10)
    told = [each.given_url for each in direct(later) if history.outbox.waiting_for(each.name)]
    assert told == ["http://127.0.0.1/hook?team=gate"]


def test_a_waiting_alert_follows_its_feed_to_a_recipient_that_others_have(history, gate):
    history.outbox.set_targets(["typo", "shared"], {gate.id: ["typo"]})
    add_incident(history, gate, start=10)
    history.outbox.set_targets(["shared"], {gate.id: ["shared"]})
    assert len(history.outbox.waiting_for("shared")) == 1


def test_a_camera_that_takes_a_removed_ones_name_keeps_its_own_source(saved_camera, tmp_path):
    write_days(tmp_path / "gate", STORY[:96])
    write_days(tmp_path / "gate2", STORY[:24])
    top, state = f'detector = "{saved_camera}"', tmp_path / "state"
    run(tmp_path, top, gate={}, gate2={})
    invoke("feeds", state, "remove", "gate")
    invoke("feeds", state, "rename", "gate2", "gate")
    assert "left out" in run(tmp_path, top, gate={}, gate2={}).stderr
    assert {name: feed["images"] for name, feed in feeds(state).items()} == {"gate": 24}
