"""Against a real MLServer on the loopback address."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image
from support import ROOT, digits

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

pytestmark = pytest.mark.skipif(not find_spec("mlserver"), reason="needs the extra serve")
NEW = digits("new")[0]
INVERTED, BLURRED = 255 - NEW, shifts.apply(NEW, "blur")
ALLOWED = {"allow_reset": True, "allow_accept": True}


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
                described = self.folder.glob("**/model-settings.json")
                names = [json.loads(path.read_text())["name"] for path in described]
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

    def post(self, model, x=None, action=None, **changes):
        """`x` is an array, a list of files' bytes, or None."""
        body = {"inputs": [], "parameters": {"action": action} if action else {}}
        if isinstance(x, list):
            data = [base64.b64encode(file).decode() for file in x]
            tensor = {"shape": [len(x)], "datatype": "BYTES", "data": data}
        elif x is not None:
            tensor = {"shape": x.shape, "datatype": "UINT8", "data": x.ravel().tolist()}
        if x is not None:
            body["inputs"].append({"name": "x", **tensor, **changes})
        return requests.post(
            f"{self.url}/models/{model}/infer",
            data=json.dumps(body),
            headers={"content-type": "application/json"},
        )

    def grpc(self, model, **fields):
        import grpc
        from mlserver.grpc import dataplane_pb2, dataplane_pb2_grpc

        request = dataplane_pb2.ModelInferRequest(model_name=model, **fields)
        with grpc.insecure_channel(f"127.0.0.1:{self.ports['grpc_port']}") as channel:
            return dataplane_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)

    @contextmanager
    def fresh(self, name, model, **extra):
        """Another feed of `model`'s detector."""
        state = str(self.folder / name / "state")
        describe(self.folder, name, f"../{model}/detector", state_dir=state, **extra)
        assert self.reload(name).ok
        try:
            yield name
        finally:
            assert requests.post(f"{self.url}/repository/models/{name}/unload").ok
            shutil.rmtree(self.folder / name)

    def wait_for_log(self, text):
        for _ in range(600):
            if text in (self.folder / "log").read_text():
                return
            time.sleep(0.1)
        raise TimeoutError(text)

    def infer(self, model, x=None, action=None):
        response = self.post(model, x, action)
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


def encoded(image, form="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(image.squeeze().astype(np.uint8)).save(file, form, **options)
    return file.getvalue()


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
    describe(folder, "timed", "../batch/detector", max_wait=0.2)
    for name, model in (("accepting-batch", "batch"), ("accepting-online", "online")):
        state = str(folder / name / "state")
        describe(folder, name, f"../{model}/detector", state_dir=state, **ALLOWED)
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
def test_bad_requests_get_a_400_and_change_nothing(server, model, tmp_path):
    png, path = encoded(NEW[0]), tmp_path / "digit.png"
    path.write_bytes(png)
    seen = server.metric("abn_drift_images_total", model)
    for x, changes, cause in [
        (NEW[:2], {"datatype": "FP32", "data": [0.0] * 127 + [None]}, "image 1 holds NaN"),
        (NEW[:2], {"data": [300] * 128}, "UINT8 can hold"),
        (NEW[:2], {"data": [1, 2]}, "128 values"),
        (NEW[:2], {"data": ["a"] * 128}, "convert"),
        (NEW[:2], {"shape": [10**9, 8, 8]}, "at most 1,000 images"),
        (NEW[:2, :4], {}, "8x8 pixels"),
        (None, {}, "one input"),
        (NEW[:2], {"action": "reset"}, "allow_reset"),
        (None, {"action": "accept"}, "allow_accept"),
        (None, {"action": "restart"}, "'reset' or 'accept'"),
        ([png, png[:-20]], {}, "could not read image 1:"),
        ([png, png, png[:45] + bytes(8) + png[53:]], {}, "could not read image 2:"),
        ([png, encoded(NEW[0], "BMP")], {}, "image 1 is neither"),
        ([png], {"data": [str(path)]}, "image 0 is neither"),
        ([str(path).encode()], {}, "image 0 is neither"),
        ([png], {"data": [7]}, "image 0 is neither"),
        ([png], {"shape": [2]}, "got 1 for shape [2]"),
        ([png] * 1001, {}, "got 1,001 files"),
        # These have too few pixels to decode, so only their headers can have been read.
        ([png[:16] + (6000).to_bytes(4, "big") * 2 + png[24:]] * 2, {}, "72,000,000 values"),
    ]:
        response = server.post(model, x, **changes)
        assert response.status_code == 400 and cause in response.text, response.text
    # A bare NaN is not JSON, so MLServer refuses it before the runtime is asked.
    assert server.post(model, NEW[:2] * np.nan, datatype="FP32").status_code == 422
    assert server.metric("abn_drift_images_total", model) == seen


@pytest.mark.parametrize("model", ["single", "online"])
@pytest.mark.parametrize("raw", [False, True])
def test_grpc_answers_as_rest_does(server, cd, model, raw):
    x = BLURRED[:100]
    tensor = {"name": "x", "shape": x.shape, "datatype": "UINT8"}
    typed = {**tensor, "contents": {"uint_contents": x.ravel().tolist()}}
    with server.fresh(f"grpc-{model}-{raw}", model) as name:
        response = server.grpc(
            name, inputs=[tensor if raw else typed], raw_input_contents=[x.tobytes()] * raw
        )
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
        assert found["cause"].bytes_contents[-1].startswith(b"blur: ")


def test_an_alarm_comes_with_its_cause(server, cd):
    x = np.concatenate([NEW[:100], BLURRED[100:200]])
    with server.fresh("cause", "batch") as name:
        found = server.infer(name, x)
    expected = cd.explain(x[100:])
    assert found["status"] == ["normal", "fault"] and found["n_images"] == [100, 100]
    assert found["cause_kind"] == ["", "blur"] and found["cause"] == ["", expected.cause]


def test_each_online_alarm_in_a_request_has_its_own_cause(server):
    x = np.concatenate([NEW[:20], NEW[[20] * 8], NEW[21:40], BLURRED[40:70]])
    with server.fresh("causes", "online") as name:
        found = server.infer(name, x)
    online = load_detector(server.folder / "reloaded" / "detector")
    online.reset_state()
    assert found["status"] == online.predict_many(x)["data"]["status"].tolist()
    assert [bool(cause) for cause in found["cause"]] == found["is_drift"]
    assert [found["cause_kind"][i] for i in (27, 40, -1)] == ["frozen feed", "", "blur"]
    assert found["cause"][-1] == online.explain().cause


def test_files_give_what_predict_gives_over_rest_and_grpc(server, cd, tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    files = [encoded(image) for image in NEW[:50]]
    files += [encoded(image.repeat(2, 0), "JPEG", exif=turned) for image in NEW[50:100]]
    for index, file in enumerate(files):
        (tmp_path / f"{index:03}.{'png' if index < 50 else 'jpg'}").write_bytes(file)
    expected = cd.predict(tmp_path)["data"]
    tensor = {"name": "x", "shape": [100], "datatype": "BYTES"}
    packed = b"".join(len(file).to_bytes(4, "little") + file for file in files)
    with server.fresh("files", "batch") as name:
        rest = server.infer(name, files)
        typed = server.grpc(name, inputs=[{**tensor, "contents": {"bytes_contents": files}}])
        raw = server.grpc(name, inputs=[tensor], raw_input_contents=[packed])
    for key in ("p_val", "distance"):
        at = list(rest).index(key)
        found = [*rest[key], *typed.outputs[at].contents.fp64_contents]
        found += np.frombuffer(raw.raw_output_contents[at]).tolist()
        assert found == pytest.approx([expected[key]] * 3, abs=0)


@pytest.mark.parametrize("model", ["batch", "online"])
def test_reset_and_accept(server, model):
    import grpc
    from mlserver.grpc.dataplane_pb2 import InferParameter

    def act_over_grpc(name, action):
        response = server.grpc(name, parameters={"action": InferParameter(string_param=action)})
        return {output.name: output.contents.int64_contents for output in response.outputs}

    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT(.|\n)*allow_reset"):
        act_over_grpc(model, "reset")
    with server.fresh(f"acting-{model}", model, **ALLOWED) as name:
        server.infer(name, BLURRED[:60])
        for x, action, cause in [
            (NEW[:2, :4], "reset", "8x8 pixels"),
            (INVERTED[:5], "accept", "at least 30"),
        ]:
            response = server.post(name, x, action)
            assert response.status_code == 400 and cause in response.text
        assert server.infer(name, BLURRED[60:61])["images_seen"] == [61]
        assert act_over_grpc(name, "reset")["images_seen"] == [0]
        assert "none before it" in server.post(name, None, "accept").text
        server.infer(name, BLURRED[:60])
        found = server.infer(name, NEW[:100], "reset")
        assert found["images_seen"] == [100] and set(found["is_drift"]) == {0}

        # Only the images since the change are accepted, and a reload keeps them.
        assert server.infer(name, INVERTED[100:200])["is_drift"][-1]
        assert server.reload(name).ok
        assert act_over_grpc(name, "accept")["n_conditions"] == [2]
        gauge, quiet = ("p_value", 1) if model == "batch" else ("statistic", 0)
        assert server.metric(f"abn_drift_{gauge}", name) == quiet
        assert server.reload(name).ok
        assert set(server.infer(name, INVERTED[200:300])["is_drift"]) == {0}
        assert server.infer(name, shifts.apply(NEW[:100], "noise"))["status"][-1] == "fault"


def test_a_part_filled_window_is_tested_at_the_time_limit(server, cd):
    with server.fresh("waiting", "batch", max_wait=3600) as name:
        assert server.infer(name, BLURRED[:40])["is_drift"] == []
        # The window outlasts a reload, which here shortens its limit.
        state = str(server.folder / name / "state")
        describe(server.folder, name, "../batch/detector", state_dir=state, max_wait=0.2)
        assert server.reload(name).ok
        server.wait_for_log("'waiting' tested 40 images at the time limit: fault")
        assert server.metric("abn_drift_alarms_total", name) == 1
        assert server.reload(name).ok
        found = server.infer(name, NEW[:100])
        assert found["n_images"] == [40, 100] and found["cause_kind"] == ["blur", ""]
        assert found["p_val"][0] == pytest.approx(cd.score(BLURRED[:40])[0], abs=0)
        assert server.infer(name, NEW[:100])["n_images"] == [100]
        assert server.metric("abn_drift_alarms_total", name) == 1


def test_a_load_that_fails_gives_its_cause_and_a_mount_point_is_no_obstacle(server):
    folder, online = server.folder, "../online/detector"
    batching = {"max_batch_size": 8, "max_batch_time": 0.1}
    try:
        for arguments, cause in [
            (["./absent"], "absent"),
            (["."], "saved abn-drift detector"),
            (["../batch/detector", batching], "adaptive batching"),
            ([online, {"parameters": {"uri": online, "extra": {"max_wait": 1}}}], "max_wait only"),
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
    server.infer("timed", BLURRED[:30])
    server.wait_for_log("'timed' tested 30 images")
    server.stop()
    server.start()
    assert server.infer("timed", NEW[:100])["n_images"] == [30, 100]
    send(x[250:])
    assert statistics == pytest.approx(online.predict_many(x)["data"]["test_stat"], rel=0.05)
    not_updated = batch.score(x[200:])[1]
    expected = [batch.predict(window)["data"]["distance"] for window in np.split(x, 3)]
    assert distances == pytest.approx(expected) and distances[-1] != pytest.approx(not_updated)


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
        assert set(found["is_drift"]) == {0} and found["images_seen"] == [seen]
    assert server.infer("timed", NEW[:100])["n_images"] == [100]
    second = server.infer("online", frames[42:])
    assert first["is_drift"] + second["is_drift"] == expected["is_drift"].tolist()
    assert second["family"][-1] == expected["family"][-1] != ""
    assert first["test_stat"] + second["test_stat"] == pytest.approx(
        expected["test_stat"], rel=0.05
    )
