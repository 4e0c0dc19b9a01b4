"""Requests and responses, against one real MLServer."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from PIL import Image
from support.serving import (
    ALLOWED,
    BLURRED,
    INVERTED,
    NEW,
    describe,
    encoded,
    needs_mlserver,
    serving,
)

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector, shifts

pytestmark = needs_mlserver


@pytest.fixture(scope="module")
def server(cd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, detector in {"batch": cd, "online": ABNDriftOnline.from_detector(cd, 1e5)}.items():
        save_detector(detector, folder / name / "detector")
        describe(folder, name)
    with serving(folder) as server:
        yield server


either_model = pytest.mark.parametrize("model", ["batch", "online"])


def test_100_requests_of_one_image_equal_one_of_100(server, cd):
    with server.fresh("single", "batch") as name:
        *waiting, last = (server.infer(name, image[None]) for image in NEW[:100])
        at_once = server.infer(name, NEW[:100])
    assert not any(response["p_val"] for response in waiting)
    assert last["p_val"] == pytest.approx(at_once["p_val"])
    assert last["p_val"] == pytest.approx([cd.score(NEW[:100])[0]])


@pytest.mark.parametrize("n_images", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_concurrent_clients_are_each_counted_once(server, cd, n_images):
    rng = np.random.default_rng(0)
    x = NEW[rng.integers(len(NEW), size=n_images)]
    n_clean = n_images * 7 // 10
    x[n_clean:] = shifts.apply(x[n_clean:], "noise")
    parts = np.split(x, np.sort(rng.choice(np.arange(1, n_images), n_images // 60, replace=False)))
    with server.fresh(f"concurrent-{n_images}", "batch") as name, ThreadPoolExecutor(8) as clients:
        responses = list(clients.map(lambda part: server.infer(name, part), parts))

    order = np.argsort([response["images_seen"][0] for response in responses])
    counts = [responses[i]["images_seen"][0] for i in order]
    assert counts == np.cumsum([len(parts[i]) for i in order]).tolist()
    windows = np.split(np.concatenate([parts[i] for i in order]), n_images // 100)
    expected = [cd.predict(window)["data"] for window in windows]
    alarms = [value for i in order for value in responses[i]["is_drift"]]
    assert alarms == [data["is_drift"] for data in expected]
    assert 0 < sum(alarms) < len(windows)
    assert server.metric("abn_drift_images_total", name) == n_images
    assert server.metric("abn_drift_alarms_total", name) == sum(alarms)
    assert server.metric("abn_drift_p_value", name) == pytest.approx(expected[-1]["p_val"], rel=0.1)


PNG = encoded(NEW[0])
BAD_REQUESTS = [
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
    ([PNG, PNG[:-20]], {}, "could not read image 1:"),
    ([PNG, PNG, PNG[:45] + bytes(8) + PNG[53:]], {}, "could not read image 2:"),
    ([PNG, encoded(NEW[0], "BMP")], {}, "image 1 is neither"),
    ([PNG], {"data": [7]}, "image 0 is neither"),
    ([PNG], {"shape": [2]}, "got 1 for shape [2]"),
    ([PNG] * 1001, {}, "got 1,001 files"),
    # These have too few pixels to decode, so only their headers can have been read.
    ([PNG[:16] + (6000).to_bytes(4, "big") * 2 + PNG[24:]] * 2, {}, "72,000,000 values"),
]


@either_model
@pytest.mark.parametrize("x, changes, cause", BAD_REQUESTS, ids=[case[2] for case in BAD_REQUESTS])
def test_a_bad_request_gets_a_400_and_changes_nothing(server, model, x, changes, cause):
    n_seen = server.metric("abn_drift_images_total", model)
    response = server.post(model, x, **changes)
    assert response.status_code == 400
    assert cause in response.text
    assert server.metric("abn_drift_images_total", model) == n_seen


@either_model
def test_text_is_never_taken_for_a_path(server, model, tmp_path):
    path = tmp_path / "digit.png"
    path.write_bytes(PNG)
    as_text = server.post(model, [PNG], data=[str(path)])
    in_base64 = server.post(model, [str(path).encode()])
    for response in as_text, in_base64:
        assert response.status_code == 400
        assert "image 0 is neither" in response.text


@either_model
def test_a_bare_nan_is_no_json_and_gets_mlservers_own_422(server, model):
    assert server.post(model, NEW[:2] * np.nan, datatype="FP32").status_code == 422


@either_model
def test_grpc_takes_and_gives_typed_contents(server, model):
    x = BLURRED[:100]
    contents = {"uint_contents": x.ravel().tolist()}
    tensor = {"name": "x", "shape": x.shape, "datatype": "UINT8", "contents": contents}
    with server.fresh(f"typed-{model}", model) as name:
        response = server.grpc(name, inputs=[tensor])
    found = {output.name: output.contents for output in response.outputs}
    assert found["images_seen"].int64_contents == [100]
    assert found["is_drift"].int64_contents[-1]
    assert found["status"].bytes_contents[-1] == b"fault"
    assert found["cause"].bytes_contents[-1].startswith(b"blur: ")


@either_model
def test_grpc_takes_and_gives_raw_contents(server, model):
    x = BLURRED[:100]
    tensor = {"name": "x", "shape": x.shape, "datatype": "UINT8"}
    with server.fresh(f"raw-{model}", model) as name:
        response = server.grpc(name, inputs=[tensor], raw_input_contents=[x.tobytes()])
    found = {
        output.name: data for output, data in zip(response.outputs, response.raw_output_contents)
    }
    assert np.frombuffer(found["images_seen"], "<i8") == 100
    assert found["status"].endswith(b"fault")


def test_an_alarm_comes_with_its_cause(server, cd):
    x = np.concatenate([NEW[:100], BLURRED[100:200]])
    with server.fresh("cause", "batch") as name:
        found = server.infer(name, x)
    expected = cd.explain(x[100:])
    assert found["status"] == ["normal", "fault"]
    assert found["n_images"] == [100, 100]
    assert found["cause_kind"] == ["", "blur"]
    assert found["cause"] == ["", expected.cause]


def test_each_online_alarm_in_a_request_has_its_own_cause(server):
    x = np.concatenate([NEW[:20], NEW[[20] * 8], NEW[21:40], BLURRED[40:70]])
    with server.fresh("causes", "online") as name:
        found = server.infer(name, x)
    online = load_detector(server.folder / "online" / "detector")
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


def act_over_grpc(server, name, action):
    from mlserver.grpc.dataplane_pb2 import InferParameter

    response = server.grpc(name, parameters={"action": InferParameter(string_param=action)})
    return {output.name: output.contents.int64_contents for output in response.outputs}


@pytest.fixture(params=["batch", "online"])
def acting(request, server):
    """The name of a new model that allows both actions, and has seen 60 blurred images."""
    with server.fresh(f"acting-{request.param}", request.param, **ALLOWED) as name:
        server.infer(name, BLURRED[:60])
        yield name


@either_model
def test_an_action_that_is_off_is_refused_over_grpc_too(server, model):
    import grpc

    with pytest.raises(grpc.RpcError, match="(?s)INVALID_ARGUMENT.*allow_reset"):
        act_over_grpc(server, model, "reset")


def test_an_action_with_bad_images_changes_nothing(server, acting):
    for x, action, cause in [
        (NEW[:2, :4], "reset", "8x8 pixels"),
        (INVERTED[:5], "accept", "at least 30"),
    ]:
        response = server.post(acting, x, action)
        assert response.status_code == 400
        assert cause in response.text
    assert server.infer(acting, BLURRED[60:61])["images_seen"] == [61]


def test_a_reset_forgets_the_images(server, acting):
    assert act_over_grpc(server, acting, "reset")["images_seen"] == [0]
    assert "none before it" in server.post(acting, None, "accept").text


def test_a_reset_with_images_then_tests_them(server, acting):
    found = server.infer(acting, NEW[:100], "reset")
    assert found["images_seen"] == [100]
    assert set(found["is_drift"]) == {0}


def test_an_accept_takes_only_the_images_since_the_change_and_outlasts_reloads(server, acting):
    server.infer(acting, NEW[:100], "reset")
    assert server.infer(acting, INVERTED[100:200])["is_drift"][-1]
    assert server.reload(acting).ok
    assert act_over_grpc(server, acting, "accept")["n_conditions"] == [2]
    gauge, quiet = ("p_value", 1) if acting.endswith("batch") else ("statistic", 0)
    assert server.metric(f"abn_drift_{gauge}", acting) == quiet
    assert server.reload(acting).ok
    assert set(server.infer(acting, INVERTED[200:300])["is_drift"]) == {0}
    assert server.infer(acting, shifts.apply(NEW[:100], "noise"))["status"][-1] == "fault"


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
        assert found["n_images"] == [40, 100]
        assert found["cause_kind"] == ["blur", ""]
        assert found["p_val"][0] == pytest.approx(cd.score(BLURRED[:40])[0], abs=0)
        assert server.infer(name, NEW[:100])["n_images"] == [100]
        assert server.metric("abn_drift_alarms_total", name) == 1


@pytest.fixture
def trial(server):
    """The name of a model that the test describes and loads, and that is then removed."""
    yield "trial"
    requests.post(f"{server.url}/repository/models/trial/unload")
    shutil.rmtree(server.folder / "trial")


@pytest.mark.parametrize(
    "uri, settings, extra, cause",
    [
        ("./absent", {}, {}, "absent"),
        (".", {}, {}, "saved abn-drift detector"),
        (
            "../batch/detector",
            {"max_batch_size": 8, "max_batch_time": 0.1},
            {},
            "adaptive batching",
        ),
        ("../online/detector", {}, {"max_wait": 1}, "max_wait only"),
        ("../online/detector", {}, {}, "another model or worker uses it"),
    ],
)
def test_a_load_that_fails_gives_its_cause(server, trial, uri, settings, extra, cause):
    log = server.folder / "log"
    describe(server.folder, trial, uri, settings, **extra)
    n_before = len(log.read_text())
    response = server.reload(trial)
    time.sleep(0.3)  # The server logs an error after it has answered.
    said = response.text + log.read_text()[n_before:]
    assert not response.ok
    assert cause in said
    assert "AttributeError" not in said


def test_a_mount_point_will_do_as_the_state_folder(server, trial):
    volume = server.folder / trial / "volume"
    (volume / "lost+found").mkdir(parents=True)
    describe(server.folder, trial, "../online/detector", state_dir=str(volume))
    assert server.reload(trial).ok
    assert server.infer(trial, NEW[:2])["images_seen"] == [2]


def test_two_versions_with_one_state_dir_keep_their_own_detectors(server, cd, abn, tmp_path):
    save_detector(ABNDrift(NEW[300:], model=abn, signals="paper", verbose=0), tmp_path)
    extra = {"state_dir": str(server.folder / "volume")}
    for version, uri in (("1", "../batch/detector"), ("2", str(tmp_path))):
        parameters = {"uri": uri, "version": version, "extra": extra}
        describe(server.folder, f"v{version}", settings={"name": "twin", "parameters": parameters})
    assert server.reload("twin").ok
    first, second = (server.infer(f"twin/versions/{v}", NEW[:100] // 16) for v in "12")
    requests.post(f"{server.url}/repository/models/twin/unload")
    for version in "12":
        shutil.rmtree(server.folder / f"v{version}")
    assert first["distance"] == pytest.approx([cd.score(NEW[:100] // 16)[1]])
    assert second["distance"] != first["distance"]
    assert second["images_seen"] == [100]
