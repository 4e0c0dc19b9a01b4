"""A user's `preprocess_fn` and `preprocess_batch_fn`."""

from functools import partial

import numpy as np
import pytest
import torch
from support import digits, p_of

from abn_drift import ABNDrift

X, Y = digits("reference")
NEW = digits("new")[0][:60]


def quick(x=X[:200], **options):
    return ABNDrift(x, verbose=0, **options)


def test_a_preprocess_fn_that_returns_images_feeds_the_network(abn):
    def crop(x):
        return x[:, 2:10, 2:10]

    framed, new = (np.pad(x, ((0, 0), (2, 2), (2, 2))) for x in (X[:200], NEW))
    new[:, 0] = 255
    expected = p_of(quick(model=abn), NEW)
    assert p_of(quick(framed, model=abn, preprocess_fn=crop), new) == expected
    assert p_of(quick(model=abn, preprocess_fn=crop, x_ref_preprocessed=True), new) == expected


def test_a_preprocess_batch_fn_reads_lists_of_anything(abn):
    records = [{"pixels": image} for image in X[:260]]
    cd = quick(
        records[:200],
        model=abn,
        preprocess_batch_fn=lambda rows: np.stack([r["pixels"] for r in rows]),
    )
    assert p_of(cd, records[200:]) == p_of(quick(model=abn), X[200:260])


def torch_function():
    from alibi_detect.cd import pytorch

    nn = torch.nn
    encoder = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(64), nn.Linear(64, 5), nn.Linear(5, 2))
    return partial(
        pytorch.preprocess_drift, model=pytorch.HiddenOutput(encoder, -1), device="cpu"
    ), encoder


def keras_function():
    import tensorflow as tf
    from alibi_detect.cd import tensorflow

    encoder = tf.keras.Sequential(
        [tf.keras.Input((8, 8)), tf.keras.layers.Flatten(), tf.keras.layers.Dense(5)]
    )
    return partial(tensorflow.preprocess_drift, model=tensorflow.UAE(encoder)), encoder


@pytest.mark.parametrize("make", [torch_function, keras_function])
def test_vectors_from_alibi_detects_own_functions_are_one_more_family(abn, make):
    function, _ = make()
    cd = quick(model=abn, preprocess_fn=function, signals="paper")
    data = cd.predict(255 - NEW, return_tests=True)["data"]
    assert dict(zip(data["families"], data["family_p_vals"]))["vectors"] < 1e-6
    assert data["vectors_p_vals"].shape == (5,)
    assert p_of(cd, NEW) > 0.001


def test_a_pytorch_model_inside_such_a_function_is_left_as_it_is(abn):
    function, encoder = torch_function()
    quick(model=abn, preprocess_fn=function, signals="paper").predict(NEW)
    assert encoder.training
    assert not encoder[1].running_mean.any()
