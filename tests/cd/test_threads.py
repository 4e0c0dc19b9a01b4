"""Threads get the serial results, and a pickle or a copy is the same detector."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
import threadpoolctl
from alibi_detect.cd.tensorflow import UAE, HiddenOutput, preprocess_drift
from support import assert_same, digits, scenes
from support.classifiers import (
    NEW,
    Subclassed,
    keras_backbone,
    keras_functional,
    small_resnet,
    torch_classifier,
    watch,
)

from abn_drift import ABNDrift, ABNDriftOnline, load_detector, save_detector
from abn_drift.overrides import one_blas_thread

pytestmark = pytest.mark.usefixtures("rough_causes")


def in_threads(function, items):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))
    finally:
        sys.setswitchinterval(interval)


@pytest.fixture(scope="module", params=["torch", "keras", "named", "built in", "on tensorflow"])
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
        assert twin.score(NEW) == detector.score(NEW) and twin.meta == detector.meta


@pytest.mark.full_causes
def test_no_update_is_lost_and_each_thread_explains_its_own(scene_cd, scene_pool):
    cd = ABNDrift.from_config({**scene_cd.get_config(), "update_x_ref": {"last": 5000}})
    batches = [scene_pool.take(slice(i, i + 10)) for i in range(0, 400, 10)]

    def step(batch):
        data = cd.predict(batch)["data"]
        assert cd.explain(batch).p_val == data["p_val"]
        return data["status"]

    statuses = in_threads(step, batches)
    added = [np.isin(batch["digest"], cd._core.reference.rows["digest"]).any() for batch in batches]
    assert added == [status != "fault" for status in statuses]


def test_a_stream_counts_each_frame_once_and_pickles_midway(cd):
    stream, frames = ABNDriftOnline.from_detector(cd, 1e5), digits("new")[0]
    times = in_threads(lambda frame: stream.predict(frame)["data"]["time"], frames[:200])
    assert sorted(times) == list(range(1, 201))
    twin = pickle.loads(pickle.dumps(stream))
    assert twin.predict(frames[200]) == stream.predict(frames[200])


@pytest.mark.parametrize("subclassed", [False, True])
def test_a_keras_model_that_trains_on_leaves_the_detector_alone(subclassed, tmp_path):
    model = Subclassed(keras_backbone()) if subclassed else keras_functional()
    cd = watch(model)
    before = cd.signals(NEW)
    model.compile(tf.keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    model.fit(NEW, np.arange(40) % 3, verbose=0)
    trained, twins = model.get_weights(), [cd]
    if not subclassed:
        save_detector(cd, tmp_path)
        twins += [load_detector(tmp_path), pickle.loads(pickle.dumps(cd))]
    for twin in twins:
        assert_same(twin.signals(NEW), before)
    assert all(map(np.array_equal, trained, model.get_weights()))


@pytest.mark.parametrize("wrap", [lambda m: m, UAE, lambda m: HiddenOutput(m, layer=-2)])
def test_so_does_one_inside_preprocess_drift(wrap, scene_cd):
    model = keras_functional()
    function = partial(preprocess_drift, model=wrap(model))
    cd = watch(scene_cd.model, preprocess_fn=function, epochs=None)
    before = cd.signals(NEW)["vectors"]
    model.set_weights([weights + 1 for weights in model.get_weights()])
    np.testing.assert_array_equal(cd.signals(NEW)["vectors"], before)


def test_one_that_keras_cannot_copy_is_refused_once_it_has_trained_on(scene_cd):
    class Uncopyable(Subclassed):
        def get_config(self):
            raise NotImplementedError

    model = Uncopyable(keras_backbone())
    cd = watch(scene_cd.model, preprocess_fn=partial(preprocess_drift, model=model), epochs=None)
    assert len(cd.signals(NEW)["vectors"]) == len(NEW)
    model.set_weights([weights + 1 for weights in model.get_weights()])
    with pytest.raises(ValueError, match="weights have changed"):
        cd.predict(NEW)
