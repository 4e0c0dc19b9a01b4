"""Signals are saved in one place, and tested in another."""

import numpy as np
import pytest
from support import scenes, write_folder
from support.feeds import blurred, days

from abn_drift import Signals


def test_loaded_signals_give_the_verdict_of_their_images(camera, tmp_path):
    x = blurred(days(1, 1))
    camera.signals(x).save(tmp_path / "today")
    loaded = Signals.load(tmp_path / "today")
    assert camera.score(loaded) == camera.score(x)
    assert camera.explain(loaded).cause == camera.explain(x).cause
    assert loaded["name"].tolist() == list(range(len(x)))


def test_names_and_labels_are_kept(scene_cd, tmp_path):
    write_folder(tmp_path / "größer", *scenes(12, 1))
    signals = scene_cd.signals(tmp_path / "größer")
    signals.save(str(tmp_path / "signals"))
    loaded = Signals.load(tmp_path / "signals")
    assert loaded["name"].tolist() == list(map(str, signals["name"]))
    np.testing.assert_array_equal(loaded["label"], signals["label"])


def test_another_detector_refuses_them(camera, scene_cd, tmp_path):
    camera.signals(days(1, 1)).save(tmp_path / "today")
    with pytest.raises(ValueError, match="another's"):
        scene_cd.predict(Signals.load(tmp_path / "today"))


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data[:9000] + b"xx" + data[9002:], lambda _: b""],
)
def test_a_damaged_file_is_refused(camera, tmp_path, damage):
    path = tmp_path / "today"
    camera.signals(days(1, 1)).save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        Signals.load(path)
