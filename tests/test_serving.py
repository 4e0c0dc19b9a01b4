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

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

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
                names = ("digits", "batch", "single", "online", "updating", "reloaded")
                if all(requests.get(f"{self.url}/models/{name}/ready").ok for name in names):
                    return
            time.sleep(0.5)
        raise TimeoutError

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def reload(self, model):
        return requests.post(f"{self.url}/repository/models/{model}/load")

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


def describe(folder, name, uri="./detector", settings=(), **extra):
    (folder / name).mkdir(exist_ok=True)
    described = {
        "name": name,
        "implementation": "abn_drift.serving.ABNDriftRuntime",
        "parameters": {"uri": uri, "extra": extra},
        **dict(settings),
    }
    (folder / name / "model-settings.json").write_text(json.dumps(described))


@pytest.fixture(scope="module")
def server(cd, tmp_path_factory):
    folder = shutil.copytree(
        ROOT / "examples" / "serve", tmp_path_factory.mktemp("serve") / "models"
    )
    for name, detector in {
        "batch": cd,
        "single": cd,
        "updating": ABNDrift.from_config({**cd.get_config(), "update_x_ref": {"last": 400}}),
        "online": ABNDriftOnline.from_detector(cd, 1e5),
        "reloaded": ABNDriftOnline.from_detector(cd, 1e5),
    }.items():
        save_detector(detector, folder / name / "detector")
        describe(folder, name, state_save_freq=20 if name == "online" else 1000)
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


@pytest.mark.parametrize("model", ["single", "online"])
@pytest.mark.parametrize("raw", [False, True])
def test_grpc_answers_as_rest_does(server, cd, model, raw):
    import grpc
    from mlserver.grpc import dataplane_pb2, dataplane_pb2_grpc

    # A name of its own gives each case a fresh feed.
    name, x = f"grpc-{model}-{raw}", shifts.apply(NEW[:100], "blur")
    state = str(server.folder / name / "state")
    describe(server.folder, name, f"../{model}/detector", state_dir=state)
    assert server.reload(name).ok
    tensor = {"name": "x", "shape": x.shape, "datatype": "UINT8"}
    request = dataplane_pb2.ModelInferRequest(
        model_name=name,
        inputs=[tensor if raw else {**tensor, "contents": {"uint_contents": x.ravel().tolist()}}],
        raw_input_contents=[x.tobytes()] * raw,
    )
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc_port']}") as channel:
        response = dataplane_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert requests.post(f"{server.url}/repository/models/{name}/unload").ok
    shutil.rmtree(server.folder / name)
    names = [output.name for output in response.outputs]
    if raw:
        found = dict(zip(names, response.raw_output_contents))
        assert np.frombuffer(found["images_seen"], "<i8") == 100 and found["status"].endswith(
            b"fault"
        )
    else:
        found = dict(zip(names, (output.contents for output in response.outputs)))
        assert found["images_seen"].int64_contents == [100] and found["is_drift"].int64_contents[-1]
        assert found["status"].bytes_contents[-1] == b"fault"


def test_a_load_that_fails_gives_its_cause_and_a_mount_point_is_no_obstacle(server):
    folder, online = server.folder, "../online/detector"
    batching = {"max_batch_size": 8, "max_batch_time": 0.1}
    try:
        for arguments, cause in [
            (["./absent"], "absent"),
            (["."], "saved abn-drift detector"),
            (["../batch/detector", batching], "adaptive batching"),
            ([online], "another model or worker uses it"),
        ]:
            describe(folder, "trial", *arguments)
            before = len((folder / "log").read_text())
            response = server.reload("trial")
            time.sleep(0.3)  # The server logs an error after it has answered.
            said = response.text + (folder / "log").read_text()[before:]
            assert not response.ok and cause in said and "AttributeError" not in said
        (folder / "trial" / "volume" / "lost+found").mkdir(parents=True)
        describe(folder, "trial", online, state_dir=str(folder / "trial" / "volume"))
        assert server.reload("trial").ok and server.infer("trial", NEW[:2])["images_seen"] == [2]
    finally:
        requests.post(f"{server.url}/repository/models/trial/unload")
        shutil.rmtree(folder / "trial")


def test_two_versions_with_one_state_dir_keep_their_own_detectors(server, cd):
    extra = {"state_dir": str(server.folder / "volume")}
    for version, uri in (("1", "../batch/detector"), ("2", "../detector")):
        parameters = {"uri": uri, "version": version, "extra": extra}
        describe(server.folder, f"v{version}", settings={"name": "twin", "parameters": parameters})
    assert server.reload("twin").ok
    first, second = (server.infer(f"twin/versions/{v}", NEW[:100] // 16) for v in "12")
    requests.post(f"{server.url}/repository/models/twin/unload")
    for version in "12":
        shutil.rmtree(server.folder / f"v{version}")
    assert first["distance"] == pytest.approx([cd.score(NEW[:100] // 16)[1]])
    assert second["distance"] != first["distance"] and second["images_seen"] == [100]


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
    server.stop()
    server.start()
    send(x[250:])
    assert statistics == pytest.approx(online.predict_many(x)["data"]["test_stat"], rel=0.05)
    not_updated = batch.score(x[200:])[1]
    expected = [batch.predict(window)["data"]["distance"] for window in np.split(x, 3)]
    assert distances == pytest.approx(expected) and distances[-1] != pytest.approx(not_updated)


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
