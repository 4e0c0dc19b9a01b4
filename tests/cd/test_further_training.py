"""A user's Keras model may train on, and the detector keeps the weights that it was fitted with."""

import pickle
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from alibi_detect.cd.tensorflow import UAE, HiddenOutput, preprocess_drift
from support import assert_same
from support.classifiers import (
    NEW,
    Subclassed,
    keras_backbone,
    keras_functional,
    watch,
)

from abn_drift import load_detector, save_detector


@pytest.mark.parametrize("subclassed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_keras_model_that_trains_on_leaves_the_detector_alone(subclassed, tmp_path):
    model = Subclassed(keras_backbone()) if subclassed else keras_functional()
    cd = watch(model)
    before = cd.signals(NEW)
    model.compile(tf.keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    model.fit(NEW, np.arange(40) % 3, verbose=0)
    trained = model.get_weights()
    twins = [cd]
    if not subclassed:
        save_detector(cd, tmp_path)
        twins += [load_detector(tmp_path), pickle.loads(pickle.dumps(cd))]
    for twin in twins:
        assert_same(twin.signals(NEW), before)
    assert all(map(np.array_equal, trained, model.get_weights()))


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda model: model, id="plain"),
        pytest.param(UAE, id="UAE", marks=pytest.mark.slow),
        pytest.param(partial(HiddenOutput, layer=-2), id="HiddenOutput", marks=pytest.mark.slow),
    ],
)
def test_new_weights_inside_preprocess_drift_leave_the_detector_alone(wrap, scene_cd):
    model = keras_functional()
    function = partial(preprocess_drift, model=wrap(model))
    cd = watch(scene_cd.model, preprocess_fn=function, epochs=None)
    before = cd.signals(NEW)["vectors"]
    model.set_weights([weights + 1 for weights in model.get_weights()])
    np.testing.assert_array_equal(cd.signals(NEW)["vectors"], before)


def test_a_model_that_keras_cannot_copy_is_refused_once_it_has_trained_on(scene_cd):
    class Uncopyable(Subclassed):
        def get_config(self):
            raise NotImplementedError

    model = Uncopyable(keras_backbone())
    cd = watch(scene_cd.model, preprocess_fn=partial(preprocess_drift, model=model), epochs=None)
    assert len(cd.signals(NEW)["vectors"]) == len(NEW)
    model.set_weights([weights + 1 for weights in model.get_weights()])
    with pytest.raises(ValueError, match="weights have changed"):
        cd.predict(NEW)
