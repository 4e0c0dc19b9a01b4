"""What outlasts reloads, a clean stop and a kill of a real MLServer."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ROOT
from support.serving import (
    ALLOWED,
    BLURRED,
    INVERTED,
    NEW,
    describe,
    needs_mlserver,
    serving,
)

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

pytestmark = [needs_mlserver, pytest.mark.slow]


@pytest.fixture(scope="module")
def server(cd, tmp_path_factory):
    """It serves the example's folder, with more models in it."""
    folder = shutil.copytree(
        ROOT / "examples" / "serve", tmp_path_factory.mktemp("serve") / "models"
    )
    for name, detector in {
        "batch": cd,
        "updating": ABNDrift.from_config({**cd.get_config(), "update_x_ref": {"last": 400}}),
        "online": ABNDriftOnline.from_detector(cd, 1e5),
        "reloaded": ABNDriftOnline.from_detector(cd, 1e5),
    }.items():
        save_detector(detector, folder / name / "detector")
        describe(folder, name, state_save_freq=20 if name == "online" else 1000)
    describe(folder, "timed", "../batch/detector", max_wait=0.2)
    for name, model in (("accepting-batch", "batch"), ("accepting-online", "online")):
        state = str(folder / name / "state")
        describe(folder, name, f"../{model}/detector", state_dir=state, **ALLOWED)
    with serving(folder) as server:
        yield server


def test_the_example_folder_serves(server):
    assert server.infer("digits", np.zeros((100, 8, 8), int))["is_drift"] == [1]


def test_reloads_and_a_clean_stop_lose_nothing(server):
    online, batch = (
        load_detector(server.folder / name / "detector") for name in ("reloaded", "updating")
    )
    statistics, distances = [], []

    def send(x):
        statistics.extend(server.infer("reloaded", x)["test_stat"])
        distances.extend(server.infer("updating", x)["distance"])

    def reload_often():
        return [server.reload(name).ok for name in ("reloaded", "updating") * 3]

    x = NEW[:300]
    send(x[:63])
    with ThreadPoolExecutor(1) as other_client:
        reloads = other_client.submit(reload_often)
        for part in np.array_split(x[63:230], 40):
            send(part)
        assert all(reloads.result())
    send(x[230:250])
    server.infer("timed", BLURRED[:30])
    server.wait_for_log("'timed' tested 30 images")
    server.stop()
    server.start()
    assert server.infer("timed", NEW[:100])["n_images"] == [30, 100]
    send(x[250:])
    assert statistics == pytest.approx(online.predict_many(x)["data"]["test_stat"], rel=0.05)
    not_updated = batch.score(x[200:])[1]
    expected = [batch.predict(window)["data"]["distance"] for window in np.split(x, 3)]
    assert distances == pytest.approx(expected)
    assert distances[-1] != pytest.approx(not_updated)


def test_a_stream_and_accepted_conditions_survive_a_kill(server):
    frames = np.concatenate([NEW[:40], shifts.apply(NEW[40:60], "blur")])
    expected = load_detector(server.folder / "online" / "detector").predict_many(frames)["data"]
    first = server.infer("online", frames[:42])
    accepting = ("accepting-batch", "accepting-online")
    for name in accepting:
        assert server.infer(name, INVERTED[:100], "accept")["n_conditions"] == [2]
    server.infer("accepting-online", INVERTED[100:200])
    server.kill()
    server.start()
    for name, seen in zip(accepting, (100, 200)):
        found = server.infer(name, INVERTED[200:300])
        assert set(found["is_drift"]) == {0}
        assert found["images_seen"] == [seen]
    assert server.infer("timed", NEW[:100])["n_images"] == [100]
    second = server.infer("online", frames[42:])
    assert first["is_drift"] + second["is_drift"] == expected["is_drift"].tolist()
    assert second["family"][-1] == expected["family"][-1] != ""
    assert first["test_stat"] + second["test_stat"] == pytest.approx(
        expected["test_stat"], rel=0.05
    )
