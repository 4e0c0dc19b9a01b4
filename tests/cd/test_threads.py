"""Threads get the serial results, and a pickle or a copy is the same detector."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from support import digits, scenes
from support.classifiers import (
    NEW,
    keras_functional,
    small_resnet,
    torch_classifier,
    watch,
)

from abn_drift import ABNDrift, ABNDriftOnline
from abn_drift.overrides import one_blas_thread


def in_threads(function, items):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))
    finally:
        sys.setswitchinterval(interval)


@pytest.fixture(
    scope="module",
    params=[
        "torch",
        "built in",
        *(
            pytest.param(kind, marks=pytest.mark.slow)
            for kind in ("keras", "named", "on tensorflow")
        ),
    ],
)
def detector(request, scene_cd, tmp_path_factory):
    if request.param == "named":
        folder = tmp_path_factory.mktemp("named")
        for part in small_resnet():
            part.save_pretrained(folder)
        return watch(folder)
    if request.param in ("torch", "keras"):
        make = torch_classifier if request.param == "torch" else keras_functional
        return watch(make(), preprocess_fn=lambda x: np.sqrt(x))
    backend = "pytorch" if request.param == "built in" else "tensorflow"
    return watch(scene_cd.model, backend=backend, epochs=None)


def test_threads_get_the_serial_results(detector):
    batches = np.split(scenes(400, 1)[0] / 255, 20)
    assert in_threads(detector.score, batches) == list(map(detector.score, batches))


def test_blas_has_one_thread_until_the_last_caller_leaves():
    pools = threadpoolctl.ThreadpoolController().select(threading_layer="pthreads")

    def counts():
        return {pool["num_threads"] for pool in pools.info()}

    with pools.limit(limits=2):
        with pytest.raises(KeyError), one_blas_thread:
            with one_blas_thread:
                pass
            assert 1 in counts()
            raise KeyError
        assert counts() == {2}


def test_a_pickle_is_the_same_detector(detector):
    for twin in (pickle.loads(pickle.dumps(detector)), copy.deepcopy(detector)):
        assert twin.score(NEW) == detector.score(NEW)
        assert twin.meta == detector.meta


def test_no_update_is_lost_and_each_thread_explains_its_own(scene_cd, scene_pool):
    cd = ABNDrift.from_config({**scene_cd.get_config(), "update_x_ref": {"last": 5000}})
    batches = [scene_pool.take(slice(i, i + 10)) for i in range(0, 400, 10)]

    def step(batch):
        data = cd.predict(batch)["data"]
        assert cd.explain(batch).p_val == data["p_val"]
        return data["status"]

    statuses = in_threads(step, batches)
    added = [np.isin(batch["digest"], cd._core.reference.rows["digest"]).any() for batch in batches]
    assert added == [status == "normal" for status in statuses]


def test_a_stream_counts_each_frame_once(cd):
    stream = ABNDriftOnline.from_detector(cd, 1e5)
    times = in_threads(lambda frame: stream.predict(frame)["data"]["time"], digits("new")[0][:200])
    assert sorted(times) == list(range(1, 201))


def test_a_stream_that_is_pickled_midway_goes_on_alike(cd):
    stream = ABNDriftOnline.from_detector(cd, 1e5)
    frames = digits("new")[0]
    stream.predict_many(frames[:200])
    twin = pickle.loads(pickle.dumps(stream))
    assert twin.predict(frames[200]) == stream.predict(frames[200])
