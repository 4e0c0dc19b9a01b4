"""Against a real MLServer on the loopback address."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import requests
from support import ROOT, digits

from abn_drift import ABNDriftOnline, load_detector, save_detector, shifts

pytestmark = pytest.mark.skipif(not find_spec("mlserver"), reason="needs the extra serve")
NEW = digits("new")[0]


class Server:
    def __init__(self, folder):
        self.folder = folder
        with ExitStack() as stack:
            sockets = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)
            ]
            self.ports = dict(
                zip(
                    ("http_port", "grpc_port", "metrics_port"),
                    (s.getsockname()[1] for s in sockets),
                )
            )
        settings = json.loads((folder / "settings.json").read_text())
        assert settings["host"] == "127.0.0.1"
        (folder / "settings.json").write_text(json.dumps({**settings, **self.ports}))
        self.url = f"http://127.0.0.1:{self.ports['http_port']}/v2"

    def start(self):
        with open(self.folder / "log", "w") as log:
            command = [Path(sys.executable).with_name("mlserver"), "start", "."]
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, env=os.environ
            )
        for _ in range(600):
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(requests.ConnectionError):
                names = ("digits", "batch", "single", "online")
                if all(requests.get(f"{self.url}/models/{name}/ready").ok for name in names):
                    return
            time.sleep(0.5)
        raise TimeoutError

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post(self, model, x, **changes):
        tensor = {
            "name": "x",
            "shape": x.shape,
            "datatype": "UINT8",
            "data": x.ravel().tolist(),
            **changes,
        }
        return requests.post(
            f"{self.url}/models/{model}/infer",
            data=json.dumps({"inputs": [tensor]}),
            headers={"content-type": "application/json"},
        )

    def infer(self, model, x):
        response = self.post(model, x)
        assert response.ok, response.text
        return {output["name"]: output["data"] for output in response.json()["outputs"]}

    def metric(self, name, model):
        lines = requests.get(
            f"http://127.0.0.1:{self.ports['metrics_port']}/metrics"
        ).text.splitlines()
        return next(
            float(line.split()[-1])
            for line in lines
            if line.startswith(f'{name}{{model_name="{model}"')
        )


@pytest.fixture(scope="module")
def server(cd, tmp_path_factory):
    folder = shutil.copytree(
        ROOT / "examples" / "serve", tmp_path_factory.mktemp("serve") / "models"
    )
    for name, detector in {
        "batch": cd,
        "single": cd,
        "online": ABNDriftOnline.from_detector(cd, 1e5),
    }.items():
        save_detector(detector, folder / name / "detector")
        settings = {
            "name": name,
            "implementation": "abn_drift.serving.ABNDriftRuntime",
            "parameters": {"uri": "./detector", "extra": {"state_save_freq": 20}},
        }
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    server = Server(folder)
    try:
        server.start()
        yield server
    finally:
        server.kill()


def test_the_example_folder_serves(server):
    assert server.infer("digits", np.zeros((100, 8, 8), int))["is_drift"] == [1]


def test_100_requests_of_one_image_equal_one_of_100(server, cd):
    *waiting, last = (server.infer("single", image[None]) for image in NEW[:100])
    assert not any(response["p_val"] for response in waiting)
    assert last["p_val"] == pytest.approx(server.infer("single", NEW[:100])["p_val"])
    assert last["p_val"] == pytest.approx([cd.score(NEW[:100])[0]])


def test_concurrent_clients_are_each_counted_once(server, cd):
    rng = np.random.default_rng(0)
    x = NEW[rng.integers(len(NEW), size=10_000)]
    x[7000:] = shifts.apply(x[7000:], "noise")
    parts = np.split(x, np.sort(rng.choice(np.arange(1, 10_000), 150, replace=False)))
    with ThreadPoolExecutor(8) as clients:
        responses = list(clients.map(lambda part: server.infer("batch", part), parts))
    order = np.argsort([response["images_seen"][0] for response in responses])
    assert [responses[i]["images_seen"][0] for i in order] == np.cumsum(
        [len(parts[i]) for i in order]
    ).tolist()
    expected = [
        cd.predict(window)["data"]
        for window in np.split(np.concatenate([parts[i] for i in order]), 100)
    ]
    alarms = [value for i in order for value in responses[i]["is_drift"]]
    assert alarms == [data["is_drift"] for data in expected] and 0 < sum(alarms) < 100
    assert server.metric("abn_drift_images_total", "batch") == 10_000
    assert server.metric("abn_drift_alarms_total", "batch") == sum(alarms)
    assert server.metric("abn_drift_p_value", "batch") == pytest.approx(
        expected[-1]["p_val"], rel=0.1
    )


@pytest.mark.parametrize("model", ["single", "online"])
def test_bad_requests_get_a_400_and_change_nothing(server, model):
    seen = server.metric("abn_drift_images_total", model)
    for x, changes, cause in [
        (NEW[:2], {"datatype": "FP32", "data": [0.0] * 127 + [None]}, "image 1 holds NaN"),
        (NEW[:2], {"data": [300] * 128}, "UINT8 can hold"),
        (NEW[:2], {"data": [1, 2]}, "128 values"),
        (NEW[:2], {"data": ["a"] * 128}, "convert"),
        (NEW[:2], {"shape": [10**9, 8, 8]}, "at most 1,000 images"),
        (NEW[:2, :4], {}, "8x8 pixels"),
    ]:
        response = server.post(model, x, **changes)
        assert response.status_code == 400 and cause in response.text
    # A bare NaN is not JSON, so MLServer refuses it before the runtime is asked.
    assert server.post(model, NEW[:2] * np.nan, datatype="FP32").status_code == 422
    assert server.metric("abn_drift_images_total", model) == seen


def test_the_online_detector_survives_a_kill(server):
    frames = np.concatenate([NEW[:40], shifts.apply(NEW[40:60], "blur")])
    expected = load_detector(server.folder / "online" / "detector").predict_many(frames)["data"]
    first = server.infer("online", frames[:42])
    server.kill()
    server.start()
    second = server.infer("online", frames[42:])
    assert first["is_drift"] + second["is_drift"] == expected["is_drift"].tolist()
    assert second["family"][-1] == expected["family"][-1] != ""
    assert first["test_stat"] + second["test_stat"] == pytest.approx(
        expected["test_stat"], rel=0.05
    )
