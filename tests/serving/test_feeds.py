"""A served feed goes on from the state that an earlier one wrote. These need no server."""

import numpy as np
import pytest
from support.serving import INVERTED, NEW

from abn_drift import ABNDrift, ABNDriftOnline, save_detector
from abn_drift.store import streams, windows

pytest.importorskip("mlserver")

from support import served_feeds  # noqa: E402
from support.served_feeds import send  # noqa: E402

from abn_drift.serving.settings import RuntimeSettings  # noqa: E402

SETTINGS = RuntimeSettings(batch_size=50, allow_accept=True, state_save_freq=20)


@pytest.fixture(scope="module", params=["batch", "online"])
def saved(request, cd, tmp_path_factory):
    """The folder of an online detector, or of a batch detector that updates its reference."""
    if request.param == "online":
        detector = ABNDriftOnline.from_detector(cd, 1e5)
    else:
        detector = ABNDrift.from_config({**cd.get_config(), "update_x_ref": {"last": 400}})
    folder = tmp_path_factory.mktemp(request.param)
    save_detector(detector, folder)
    return folder


def open_feed(saved, state, settings=SETTINGS):
    return served_feeds.open_feed(saved, state, settings)


def test_after_a_checkpoint_a_new_feed_answers_as_the_old_one_does(saved, tmp_path):
    old = open_feed(saved, tmp_path)
    send(old, NEW[:63])
    send(old, NEW[63:70])
    old.checkpoint()
    new = open_feed(saved, tmp_path)
    np.testing.assert_equal(send(new, NEW[70:150]), send(old, NEW[70:150]))


def test_without_a_checkpoint_the_images_up_to_the_last_save_are_kept(saved, tmp_path):
    old = open_feed(saved, tmp_path)
    send(old, NEW[:25])
    send(old, NEW[25:30])
    assert open_feed(saved, tmp_path).n_seen == 25


def test_an_accepted_condition_is_kept_at_once(saved, tmp_path):
    old = open_feed(saved, tmp_path)
    old.accept(old.observe(INVERTED[:100]))
    new = open_feed(saved, tmp_path)
    assert new.accept(new.observe(NEW[:100] // 2))["n_conditions"] == [3]


def test_an_accept_that_cannot_be_written_changes_nothing(saved, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    feed = open_feed(saved, tmp_path)
    monkeypatch.setattr(windows, "write_accepted", fail)
    with pytest.raises(OSError, match="No space"):
        feed.accept(feed.observe(INVERTED[:100]))
    assert send(feed, INVERTED[100:150])["is_drift"][-1]


def test_by_default_every_answered_image_is_kept(saved, tmp_path):
    old = open_feed(saved, tmp_path, RuntimeSettings(batch_size=50))
    for start, stop in (0, 60), (60, 61):
        send(old, NEW[start:stop])
    new = open_feed(saved, tmp_path, RuntimeSettings(batch_size=50))
    np.testing.assert_equal(send(new, NEW[61:150]), send(old, NEW[61:150]))


def test_images_that_cannot_be_kept_get_no_answer_and_do_not_count(saved, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    feed, undisturbed = (open_feed(saved, tmp_path / name) for name in ("full", "roomy"))
    for each in feed, undisturbed:
        send(each, NEW[:30])
    with monkeypatch.context() as patch:
        patch.setattr(windows, "write", fail)
        patch.setattr(streams, "write", fail)
        with pytest.raises(OSError, match="No space"):
            send(feed, NEW[30:70])
    np.testing.assert_equal(send(feed, NEW[30:150]), send(undisturbed, NEW[30:150]))
    assert open_feed(saved, tmp_path / "full").n_seen == 150
